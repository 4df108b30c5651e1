"""A folder of output, with a manifest that tells its files from the user's own."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from houdini.common.files import Record, hash_of, read_record, sha256, write_bytes, write_record
from houdini.common.output.locks import locked
from houdini.common.output.staging import commit, discard, is_within, open_stage, settle, stage_of
from houdini.common.output.writer import Writer

MANIFEST = ".houdini-files.json"


class _Manifest(Record):
    format: int = 1
    files: dict[str, str]
    """The SHA-256 of each file as it was written, by its path in the folder."""


@dataclass(frozen=True)
class OutputFolder:
    """A folder whose files change in one step."""

    path: Path

    def written(self) -> dict[Path, str]:
        """Houdini's files here, the manifest included, with the hashes that they were given."""
        settle(self.path)
        manifest = self.path / MANIFEST
        if (digest := hash_of(manifest)) is None:
            return {}
        files = read_record(manifest, _Manifest, "Delete it.").files
        return {self.path / n: h for n, h in files.items() if is_within(n)} | {manifest: digest}

    def update(
        self, files: Mapping[Path, bytes], writer: Writer, outdated: Collection[Path] = ()
    ) -> None:
        """Write the files, and delete the earlier ones that are `outdated`."""
        written, manifest = self.written(), self.path / MANIFEST
        changed = {*files, *outdated, manifest}
        hashes = {path: digest for path, digest in written.items() if path not in changed}
        hashes |= {path: sha256(contents) for path, contents in files.items()}
        for path in files:
            writer.check(path, [written.get(path), hashes[path]])
        stage = stage_of(self.path, "files")
        discard(stage)
        open_stage(stage)
        for path, contents in files.items():
            write_bytes(stage / self.name_of(path), contents)
        listed = {self.name_of(path): digest for path, digest in hashes.items()}
        write_record(stage / MANIFEST, _Manifest(files=listed))
        commit(stage, {path: written[path] for path in changed & written.keys()}, writer)

    def in_use(self) -> AbstractContextManager[bool]:
        """Lock the folder, so that one run's result cannot end up beside another's weights."""
        busy = "another run is writing here. Let it end, or choose another folder."
        return locked(self.path, 0, busy)

    def name_of(self, path: Path) -> str:
        """A file's path within the folder, as records have it."""
        return path.relative_to(self.path).as_posix()
