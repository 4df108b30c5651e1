"""The task file: its schema, settings and declarations."""
