"""Programs and types as text: the grammar, the parser and the printer."""
