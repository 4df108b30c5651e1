"""Running a file of the user's own, which only the command line can ask for."""

import runpy
import sys
from pathlib import Path

from houdini.errors import HoudiniError


def load_plugin(path: Path) -> None:
    if not path.is_file():
        raise HoudiniError(f"{path}: there is no such file. Give --plugin a Python file.")
    sys.path.append(str(path.absolute().parent))  # it may import what lies beside it
    runpy.run_path(str(path), run_name=path.stem)
