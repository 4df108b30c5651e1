"""The `houdini` command."""

import atexit
import gc
import io
import sys

from houdini.cli.commands import app
from houdini.errors import HoudiniError

_COLLECTION_THRESHOLDS = (200_000, 50)


def main() -> None:
    # Torch and pandas make a million objects that live on, and scanning them takes seconds.
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    atexit.register(gc.freeze)
    # Results are data, which a Windows code page would corrupt. Messages are only read.
    for stream, encoding in ((sys.stdout, "utf-8"), (sys.stderr, None)):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        app(prog_name="houdini")
    except HoudiniError as error:
        from houdini.report.text import plain

        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
