"""A model of causes keeps working at a new clinic, where a model of correlations does not.

The marker is an effect of blood pressure and its best predictor, until a clinic's assay reads
five standard deviations higher.
"""

import tempfile
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

import houdini

CLINIC = Path(__file__).parent / "clinic"

patients = pd.read_csv(CLINIC / "patients.csv", dtype={"drug": "category", "coffee": "category"})
inputs = ["salt", "age", "drug", "coffee", "marker"]

with tempfile.TemporaryDirectory() as folder:
    run = houdini.run(CLINIC / "task.toml", folder)
    print("Certified:", *run.result.causes.certified)
    print("The pick:", run.result.programs[0].program)

    held_out = pd.read_csv(run.folder / "split.csv").split == "test"
    known, usual = patients[~held_out], patients[held_out]
    shifted = usual.assign(marker=usual.marker + 5 * patients.marker.std())
    boosted = HistGradientBoostingRegressor(random_state=0).fit(known[inputs], known.pressure)

    for place, rows in [("the known clinics", usual), ("the new clinic", shifted)]:
        ours = root_mean_squared_error(rows.pressure, run.predict(rows).prediction)
        theirs = root_mean_squared_error(rows.pressure, boosted.predict(rows[inputs]))
        print(f"RMSE at {place}: the pick {ours:.1f}, gradient boosting {theirs:.1f}")
