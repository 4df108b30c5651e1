"""The rule for replacing files, and the lock."""

import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from houdini import HoudiniError
from houdini.common.output.locks import locked
from houdini.common.output.writer import Ledger, Writer

LEDGER = Ledger("test")


@pytest.mark.parametrize(
    ("earlier", "overwrite", "is_replaced"),
    [
        (b"houdini", False, True),
        (b"", False, True),
        (b"houdini, edited", False, False),
        (b"another command's", False, False),
        (b"mine", True, True),
    ],
)
def test_what_is_replaced(tmp_path, earlier, overwrite, is_replaced):
    path, writer = tmp_path / "out", Writer(overwrite=overwrite)
    Writer().write({path: b"houdini"}, LEDGER)
    Writer(overwrite=True).write({path: b"another command's"}, Ledger("other"))
    path.write_bytes(earlier)
    if is_replaced:
        writer.write({path: b"new"}, LEDGER)
    else:
        with pytest.raises(HoudiniError, match=r"out exists already.*--overwrite.*overwrite=True"):
            writer.write({path: b"new"}, LEDGER)
    assert path.read_bytes() == (b"new" if is_replaced else earlier)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["input", "soft", "hard", "here/input"])
def test_an_input_is_never_replaced_under_any_name(tmp_path, name):
    (source := tmp_path / "input").write_text("houdini")
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    (tmp_path / "here").symlink_to(tmp_path)
    writer = Writer([source], overwrite=True)
    with pytest.raises(HoudiniError, match="is an input of this command"):
        writer.write({tmp_path / name: b"new"}, LEDGER)
    assert (tmp_path / name).read_text() == "houdini"


def test_one_refusal_stops_all_of_several_files(tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(HoudiniError, match="b exists already"):
        Writer().write_generated({tmp_path / "a": b"a", tmp_path / "b": b"b"})
    assert not (tmp_path / "a").exists()


def test_a_link_stays_a_link_and_a_private_file_private(tmp_path):
    link, target = tmp_path / "link", tmp_path / "target"
    link.symlink_to(target)
    Writer().write({link: b"houdini 1"}, LEDGER)
    target.chmod(0o600)
    Writer().write({link: b"houdini 2"}, LEDGER)
    assert (link.is_symlink(), target.read_bytes()) == (True, b"houdini 2")
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(Writer().write, {pipe: b"rows"}, LEDGER)
        assert pipe.read_bytes() == b"rows"
        writing.result()
    assert pipe.is_fifo()


def test_a_lock_keeps_others_out(tmp_path):
    with locked(tmp_path, 0, "busy") as is_locked:
        assert is_locked
        with pytest.raises(HoudiniError, match="busy"), locked(tmp_path, 0, "busy"):
            pass
    with locked(tmp_path, 0, "busy") as is_locked:
        assert is_locked


def test_without_flock_a_killed_holder_on_another_machine_keeps_nobody_out(tmp_path, monkeypatch):
    def absent(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", absent)
    (tmp_path / ".lock").write_text("4242\nanother-node\n")
    with locked(tmp_path, 0, "busy") as is_locked:
        assert not is_locked
