"""Users' functions of columns, with and without weights."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import houdini
import shapes
from houdini.language.primitives import PRIMITIVES
from houdini.language.queries import is_formula
from houdini.language.registry import Role

INPUTS = dict.fromkeys(("age", "height", "noise", "weight"), "Real")


def bmi(kg, m):
    kg /= m**2
    return kg


class PowerIndex(nn.Module):
    def __init__(self):
        super().__init__()
        self.power = nn.Parameter(torch.tensor(1.7))

    def forward(self, kg, m):
        return kg / m**self.power


def people():
    values = np.random.default_rng(0).uniform([20, 1.4, 0, 50], [80, 2, 1, 110], (300, 4))
    return pd.DataFrame(values, columns=list(INPUTS)).assign(y=lambda t: t.weight / t.height**2)


@pytest.mark.parametrize(
    "signature", ["Real -> Real -> Real", "(Real, Real) -> Real", "Number -> Real -> Number"]
)
def test_a_function_without_weights_is_an_operator_for_numpy_and_torch(signature):
    houdini.register_primitive("bmi", signature, bmi)
    primitive = PRIMITIVES["bmi"]
    assert (primitive.role, primitive.signature) == (Role.OPERATOR, "Number -> Number -> Number")
    kg = np.array([[80.0, 40.0]])[:, ::-1]
    assert primitive.operation.value(np, kg, 2).tolist() == [[10, 20]]
    assert primitive.operation.value(np, 8.0, 2.0) == 2

    program = houdini.type_check("2 * bmi(weight, height) + weight", INPUTS)
    batch = {"weight": torch.tensor([80.0]), "height": torch.tensor([2.0])}
    assert is_formula(program)
    assert houdini.compile_program(program, INPUTS)(batch).item() == 120


def test_one_argument_makes_a_function_or_a_network_by_what_is_given():
    houdini.register_primitive("tanh", "Real -> Real", torch.tanh)
    houdini.register_primitive("network", "Real -> Real", lambda width=1: nn.Linear(1, width))
    houdini.register_primitive("learnt", "Number -> Number", lambda: nn.Linear(1, 1))
    assert is_formula(houdini.type_check("tanh(age) + tanh", INPUTS | {"tanh": "Real"}))
    assert houdini.type_check("fold(add(network), zeros, xs)", {"xs": "List[Real]"})
    assert not is_formula(houdini.type_check("learnt(age)", INPUTS))


@pytest.mark.parametrize(
    ("name", "signature", "given", "words"),
    [
        ("log", "Real -> Real", torch.log, "an operator of that name"),
        ("own", "Real -> Bool -> Real", bmi, "takes and returns only numbers"),
        ("own", "Real -> Real -> Real -> Real", bmi, "one parameter for each argument"),
        ("own", "Real -> Real", np.log, "compute with torch"),
        ("own", "Real -> Real", lambda x: x.sum(), "returns no such tensor"),
        ("own", "Real -> Real", lambda x: x - x.mean(), "depends on the other rows"),
        ("own", "Real -> Real -> Real", lambda: nn.Linear(2, 1), r"shape \[2, 1\] and \[2, 1\]"),
    ],
)
def test_a_function_is_checked_as_it_is_registered(name, signature, given, words):
    with pytest.raises(houdini.HoudiniError, match=words):
        houdini.register_primitive(name, signature, given)


@pytest.mark.verify
def test_a_default_search_trains_a_function_with_weights_on_the_right_columns(tmp_path):
    houdini.register_primitive("index", "Real -> Real -> Real", PowerIndex)
    houdini.register_primitive("unused", "Real -> Real -> Real", PowerIndex, search=False)
    table = people()
    task = shapes.task(table, INPUTS, {"y": "Real"}, {"programs": 15}, {"steps": 180, "seeds": 1})
    run = houdini.run(task, tmp_path / "run")
    best = next(program for program in run.result.programs if not program.formula)
    assert (best.program, best.kind) == ("index(weight, height)", "mixed")
    assert not any("unused" in candidate.program for candidate in run.result.search.candidates)
    assert np.allclose(run.predict(table, rank=best.rank).prediction, table.y, rtol=0.01)
    batch = {name: torch.tensor(table[name].to_numpy()) for name in ("height", "weight")}
    run.export(tmp_path / "model.pt2", rank=best.rank)
    exported = torch.export.load(tmp_path / "model.pt2").module()(batch)
    assert np.allclose(exported[:, 0].detach(), table.y, rtol=0.01)
    with pytest.raises(houdini.HoudiniError, match="'index' is a function of columns"):
        houdini.Library(tmp_path / "library").add_network("index", PowerIndex(), "index")


def test_a_function_with_weights_has_its_holes_filled(tmp_path):
    houdini.register_primitive("index", "Real -> Real -> Real", PowerIndex)
    search = {"sketch": "index(?, height)", "programs": 4}
    run = houdini.run(shapes.task(people(), INPUTS, {"y": "Real"}, search), tmp_path)
    assert run.program().program == "index(weight, height)"
