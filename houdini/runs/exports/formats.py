"""The files that a formula can be written as, by their suffix."""

from houdini.common.choices import Implementation

FORMULA_FORMATS: dict[str, Implementation] = {
    ".py": "houdini.runs.exports.python_file:python_file",
    ".tex": "houdini.runs.exports.latex:latex_document",
}
"""From a `StoredFormula` to the file's text. They are named, since SymPy is slow to import."""
