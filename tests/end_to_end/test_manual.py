"""The manual's examples run, its links lead somewhere, and its reference is the code's."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import houdini
from helpers import command

WITH_REPORTS = True
ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples_in(page):
    return re.findall(r"```(console|python)\n(.*?)```", text_of(page), re.DOTALL)


def follow(page, folder):
    """Run its examples in order. What a console shows must be printed, with … for the rest."""
    names = {"__name__": "example"}
    for kind, block in examples_in(page):
        if kind == "python":
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder)
                exec(block, names)
        for line, shown in re.findall(r"^\$ houdini (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            done = command(*shlex.split(line), cwd=folder)
            assert done.returncode == 0, done.stderr
            printed = " ".join((done.stderr + done.stdout).split())
            for part in re.split("…|\n", shown):
                assert " ".join(part.split()) in printed, line


@pytest.fixture(scope="module")
def after_the_tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copy(ROOT / "examples/clinic/patients.csv", folder)
    follow(ROOT / "docs/start/tutorial.md", folder)
    return folder


def test_the_tutorial_runs_as_written(after_the_tutorial):
    assert "Certified causes: salt, drug." in text_of(after_the_tutorial / "study/report.html")


@pytest.mark.verify
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.parent.name == "guides" and examples_in(p)], ids=lambda p: p.stem
)
def test_a_guide_runs_as_written(after_the_tutorial, tmp_path, page):
    follow(page, shutil.copytree(after_the_tutorial, tmp_path / "folder"))


@pytest.mark.verify
def test_the_readme_runs_as_written(tmp_path):
    assert examples_in(ROOT / "README.md")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    follow(ROOT / "README.md", tmp_path)


def test_every_task_file_loads(tmp_path):
    blocks = re.findall(r"```toml\n(\[data\].*?)```", "\n".join(map(text_of, PAGES)), re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "task.toml").write_text(block, encoding="utf-8")
        assert next(houdini.enumerate_programs(tmp_path / "task.toml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(
        r"(?<![\w)\]?])\[[^][]+\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_reference_is_what_the_code_gives():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert text_of(path) == text, "run `make docs`"
