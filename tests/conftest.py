import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    if "HOUDINI_DATA" not in os.environ:
        pytest.skip("set HOUDINI_DATA to the folder of public data sets (docs/benchmarks.md)")
    return Path(os.environ["HOUDINI_DATA"])
