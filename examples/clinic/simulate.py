"""Writes patients.csv: simulated patients at four clinics.

Salt, age and the drug cause blood pressure. Blood pressure causes the marker, which each clinic
calibrates in its own way. Coffee does nothing.
"""

from pathlib import Path

import numpy as np
import pandas as pd


def simulate(patients: int = 1200, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    clinic = rng.integers(4, size=patients)
    salt = rng.normal(np.array([7, 10, 8, 7])[clinic], 1.5)
    age = rng.uniform(35, 80, patients)
    treated = rng.random(patients) < np.array([0.2, 0.3, 0.8, 0.5])[clinic]
    pressure = 100 + 0.3 * salt**2 + 0.3 * age - 12 * treated + rng.normal(0, 5, patients)
    marker = pressure / 10 + np.array([0, 0, 0.5, -1])[clinic] + rng.normal(0, 0.25, patients)
    return pd.DataFrame(
        {
            "clinic": np.array(["north", "east", "south", "west"])[clinic],
            "salt": salt.round(1),
            "age": age.round().astype(int),
            "drug": np.where(treated, "yes", "no"),
            "coffee": rng.choice(["never", "weekly", "daily"], patients),
            "marker": marker.round(2),
            "pressure": pressure.round().astype(int),
        }
    )


if __name__ == "__main__":
    simulate().to_csv(Path(__file__).with_name("patients.csv"), index=False)
