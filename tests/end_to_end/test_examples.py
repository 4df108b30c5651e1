import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

import houdini
from helpers import command

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


@pytest.mark.verify
def test_the_top_program_survives_a_new_site(capsys):
    runpy.run_path(EXAMPLES / "new_site.py")
    printed = capsys.readouterr().out
    ours, theirs, ours_new, theirs_new = map(
        float, re.findall(r"\d+\.\d", printed.split("RMSE", 1)[1])
    )
    assert "Certified: salt drug" in printed
    assert theirs < ours == ours_new < 1.15 * 5 < theirs_new


def test_experiments_find_both_causes(capsys):
    runpy.run_path(EXAMPLES / "choose_experiments.py")
    assert capsys.readouterr().out.endswith("certified: light, water\n")


def test_the_clinic_table_is_what_its_script_draws():
    simulate = runpy.run_path(EXAMPLES / "clinic/simulate.py")["simulate"]
    pd.testing.assert_frame_equal(simulate(), pd.read_csv(EXAMPLES / "clinic/patients.csv"))


def test_the_readme_shows_what_the_command_prints():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = re.search(r"\$ houdini causes (\S+)\n(.*?)…", readme, re.DOTALL)
    printed = command("causes", ROOT / shown[1]).stdout
    assert " ".join(printed.split()).startswith(" ".join(shown[2].split()))


def test_every_task_file_in_the_docs_loads(tmp_path):
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    blocks = re.findall(r"```toml\n(\[data\].*?)```", text, re.DOTALL)
    assert len(blocks) >= 2
    for block in blocks:
        (tmp_path / "task.toml").write_text(block, encoding="utf-8")
        assert next(houdini.enumerate_programs(tmp_path / "task.toml"))
