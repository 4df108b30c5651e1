"""The files that a formula can be written as, by their suffix."""

from dataclasses import dataclass
from pathlib import Path

from houdini.common.choices import Implementation, imported
from houdini.common.files import head
from houdini.runs.exports.formula import StoredFormula

_MARK = "Written by houdini export, which may replace this file unless you delete this line."


@dataclass(frozen=True)
class TextFormat:
    """A kind of text file. Its first line is a comment that marks it as Houdini's own."""

    comment: str
    render: Implementation
    """From a `StoredFormula` to the file's text. It is named, since SymPy is slow to import."""

    def contents(self, formula: StoredFormula) -> bytes:
        return f"{self.comment} {_MARK}\n{imported(self.render)(formula)}".encode()

    def is_export(self, path: Path) -> bool:
        return head(path).startswith(f"{self.comment} {_MARK}".encode())


FORMULA_FORMATS = {
    ".py": TextFormat("#", "houdini.runs.exports.python_file:python_file"),
    ".tex": TextFormat("%", "houdini.runs.exports.latex:latex_document"),
}
