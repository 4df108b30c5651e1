"""Neural modules, and the compiler from programs to torch."""
