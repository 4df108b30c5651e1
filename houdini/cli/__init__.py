"""The `houdini` command."""

import atexit
import gc
import io
import sys

from houdini.cli.commands import app
from houdini.errors import HoudiniError

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    # Torch and pandas make a million objects that live on, and scanning them takes seconds.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a legacy code page has no ε
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="houdini")
    except HoudiniError as error:
        from houdini.report.text import plain

        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
