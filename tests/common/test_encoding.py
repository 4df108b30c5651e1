"""How columns become numbers."""

import numpy as np
import pytest

from helpers import dataset_of, trial
from houdini.common.encoding import Encoding


@pytest.mark.parametrize("name", ["dose", "arm", "smoker"])
def test_encodings_are_standard_on_the_training_rows(tmp_path, name):
    dataset = dataset_of(tmp_path, trial())
    encoded = dataset.encodings[name].encode(dataset.cohort.variables[name])[dataset.split.train]
    assert np.allclose(encoded.mean(axis=0), 0)
    assert encoded.var(axis=0).sum() == pytest.approx(1)


def test_a_missing_value_becomes_the_training_mean_and_a_flag(tmp_path):
    table = trial(60)
    table.loc[3, "dose"] = np.nan
    column = dataset_of(tmp_path, table).cohort.variables["dose"]
    encoding = Encoding.fit(column, np.arange(10))
    assert encoding.mean == pytest.approx(table.dose[:10].mean())
    assert encoding.encode(column)[3].tolist() == [0, 1]
