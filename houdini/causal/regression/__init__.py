"""Flexible regressions on basis functions, and score tests."""
