"""A run's peak memory on 500 patients with 2,000 embeddings of 768 numbers each.

It writes 1.5 GB of temporary files.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from driver import measured, write_task

PATIENTS, ITEMS, WIDTH, KINDS, MOST_MEGABYTES = 500, 2000, 768, 6, 2000


def main() -> None:
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 0.3, (KINDS, WIDTH)).astype(np.float32)
    shares = rng.dirichlet(np.ones(KINDS), PATIENTS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for patient, own in enumerate(shares):
            noise = rng.standard_normal((ITEMS, WIDTH), np.float32)
            items = centres[rng.choice(KINDS, ITEMS, p=own)] + noise
            np.save(folder / f"p{patient}.npy", items.astype(np.float16))
        table = pd.DataFrame(
            {"tiles": [f"p{n}" for n in range(PATIENTS)], "y": rng.normal(8 * shares[:, 0])}
        )
        bag = f'{{ type = "Bag[Tensor[{WIDTH}]]", path = "{{}}.npy" }}'
        usage = measured(
            "run", write_task(folder, table, {"tiles": bag}, "Real"), "--out", folder / "run"
        )
    print(f"{usage.seconds:.0f} s and {usage.megabytes:.0f} MB")
    sys.exit(int(usage.megabytes > MOST_MEGABYTES))


if __name__ == "__main__":
    main()
