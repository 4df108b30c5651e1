"""Running a user's Python file as a plugin, which only the command line can ask for."""

import runpy
import sys
from pathlib import Path
from traceback import extract_tb

from houdini.errors import HoudiniError


def load_plugin(path: Path) -> None:
    if not path.is_file():
        raise HoudiniError(f"{path}: there is no such file. Give --plugin a Python file.")
    sys.path.append(str(path.absolute().parent))  # it may import what lies beside it
    try:
        runpy.run_path(str(path), run_name=path.stem)
    except HoudiniError as error:
        raise HoudiniError(f"{path}: {error}") from None
    except Exception as error:
        lines = [f.lineno for f in extract_tb(error.__traceback__) if f.filename == str(path)]
        location = f"{path}: line {lines[-1]}" if lines else str(path)
        raise HoudiniError(
            f"{location}: {type(error).__name__}: {error}. Correct the file."
        ) from None
