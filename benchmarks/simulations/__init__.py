"""Seeded problems whose answers are known."""
