"""The torch modules that primitives compile to."""
