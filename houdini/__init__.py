"""Houdini: neural-symbolic program synthesis for causal discovery.

`__init__.pyi` lists the public API. Each name is imported on first use, so that the command starts
quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
