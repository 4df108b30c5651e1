"""The product as a user gets it: built into a wheel, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import houdini
from helpers import process

ROOT = Path(__file__).parents[2]


@pytest.mark.verify
def test_the_demo_runs_from_a_wheel_and_meets_its_targets(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "build", "houdini-demo*")
    shutil.copytree(ROOT, source, symlinks=True, ignore=unwanted)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name.partition("_")[0] for path in site.iterdir()} == {"houdini"}

    elsewhere = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    where = [sys.executable, "-c", "import houdini; print(houdini.__file__)"]
    assert str(site) in subprocess.check_output(where, text=True, **elsewhere)
    done = process("demo", **elsewhere)
    assert done.returncode == 0, done.stderr
    assert "occupation is drawn at random" in " ".join(done.stderr.split())
    answer = "y0 = if occupation = student then digit else 0.45 × digit"
    assert answer in done.stdout
    assert answer in (ROOT / "README.md").read_text(encoding="utf-8")
    assert "Sample images" in (tmp_path / "houdini-demo/private.html").read_text(encoding="utf-8")

    result = houdini.load_run(tmp_path / "houdini-demo").result
    causes = result.causes
    assert result.programs[0].loss.test <= 0.25
    assert {n for n, g in causes.gradients.items() if g.norm > causes.epsilon} == {
        "digit",
        "occupation",
    }
    assert process("check", "houdini-demo/task.toml", **elsewhere).returncode == 0
