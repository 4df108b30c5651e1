"""The `houdini` command."""

import io
import sys

from houdini.cli.commands import app
from houdini.errors import HoudiniError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a legacy code page has no ε
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="houdini")
    except HoudiniError as error:
        from houdini.report.text import plain

        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
