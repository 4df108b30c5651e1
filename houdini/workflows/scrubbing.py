"""Removing what version 0.1.0 stored of single patients in libraries, runs and reports."""

from os import PathLike
from pathlib import Path

from safetensors.torch import load

from houdini.common.files import as_json, sha256
from houdini.common.output.writer import Writer
from houdini.errors import HoudiniError
from houdini.library.store.folder import NewModule, Store
from houdini.library.weights import as_bytes
from houdini.report.disclosure import file_name
from houdini.runs.folder import RunFolder
from houdini.runs.migrations import with_keyed_hashes
from houdini.runs.predicting.networks import CompiledProgram
from houdini.workflows.runs import load_run


def scrub(folder: str | PathLike[str]) -> list[Path]:
    """Bring every library and run under the folder up to today's rules on patients' privacy.

    Plain hashes of rows become keyed ones, modules lose their paths, and reports are drawn again.
    Returns the modules and runs that changed. They predict as before.
    """
    folder = Path(folder)
    runs = [RunFolder(path.parent) for path in sorted(folder.rglob("result.json"))]
    runs = [run for run in runs if run.has_result]
    libraries = sorted({path.absolute().parent.parent for path in folder.rglob("module.json")})
    if not (runs or libraries):
        raise HoudiniError(f"{folder}: there is no library or run here. Give the folder of one.")
    changed = [path for library in libraries for path in _scrub_library(Store(library), folder)]
    return changed + [run.path for run in runs if _scrub_run(run)]


def _scrub_library(store: Store, within: Path) -> list[Path]:
    modules, names = (
        [],
        [n for n in store.names() if (store.path / n).is_relative_to(within.absolute())],
    )
    for name in names:
        entry, weights = store.read(name)
        paths = {"task": entry.origin.task, "run": entry.origin.run}
        origin = entry.origin.model_copy(update={k: p and file_name(p) for k, p in paths.items()})
        tensors = load(weights)
        keyed = with_keyed_hashes(tensors)
        if keyed.keys() != tensors.keys() or origin != entry.origin:
            modules.append(
                NewModule(name, entry.model_copy(update={"origin": origin}), as_bytes(keyed))
            )
    if modules:
        store.rewrite(modules)
    return [store.path / module.name for module in modules]


def _scrub_run(folder: RunFolder) -> bool:
    run = load_run(folder.path)
    stored, files = CompiledProgram(folder, run.program()), {}
    model = stored.model
    for path in (folder.fingerprints, *map(folder.module_weights, range(len(model.modules)))):
        tensors = stored.read_weights(path) if path.exists() else {}
        if (keyed := with_keyed_hashes(tensors)).keys() != tensors.keys():
            files[path] = as_bytes(keyed)
    has_old_report = folder.report.exists() and not folder.private_page.exists()
    if files:
        hashes = model.weights | {folder.name_of(p): sha256(new) for p, new in files.items()}
        files[folder.model] = as_json(model.model_copy(update={"weights": hashes}))
        with folder.in_use():
            folder.update(files, Writer())
    if has_old_report:
        run.write_report()
    return bool(files) or has_old_report
