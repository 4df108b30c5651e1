import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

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
