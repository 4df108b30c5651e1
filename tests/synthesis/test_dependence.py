import numpy as np
import pytest

from helpers import dataset_of, trial
from houdini.language.checker import check
from houdini.library.compiler import Population
from houdini.synthesis import dependence
from houdini.synthesis.training.data import encode


@pytest.mark.parametrize("cells", [1, 5000, 2**20])
def test_the_curves_of_a_formula_are_its_values_however_they_are_batched(
    cells, tmp_path, monkeypatch
):
    monkeypatch.setattr(dependence, "_MOST_CELLS", cells)
    dataset = dataset_of(tmp_path, table := trial())
    data, columns = encode(dataset)[1], dataset.cohort.variables
    program = check("if arm = b then 2 * dose else dose", data.scope)
    found = dependence.PartialDependence(Population([program], [0], data.layout), data)
    curve, share = (
        found.effect(columns["dose"]),
        (table.arm.iloc[data.split.non_test] == "b").mean(),
    )
    assert curve.predictions["y"] == pytest.approx((1 + share) * np.array(curve.numbers), rel=1e-4)
    (pair,) = found.interactions([columns[name] for name in ("arm", "dose", "noise")])
    slopes = {
        arm: np.polyfit(pair.effect.numbers, line, 1)[0]
        for arm, line in pair.effect.predictions.items()
    }
    assert slopes == pytest.approx({"a": 1, "b": 2, "c": 1}, rel=1e-4)
