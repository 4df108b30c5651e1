"""What programs over lists compute: in torch, in the search, and in the exports."""

import random
import runpy
from dataclasses import replace

import numpy as np
import pytest
import sympy
import torch

import houdini
from houdini.language import types
from houdini.language.checker import check
from houdini.language.primitives import PRIMITIVES
from houdini.language.syntax.parser import parse, parse_type
from houdini.library.compiler import Population
from houdini.library.forward import predict
from houdini.synthesis.formula_search.inputs import SharedAtoms
from houdini.synthesis.training.data import encode
from houdini.tasks.data.dataset import load_dataset
from list_programs import INPUTS, Programs, cohort

TABLE = cohort()
TRAINING = {"refit": False, "steps": 20, "seeds": 1}


def task_of(program="a"):
    search = {"program": program}
    return houdini.make_task(TABLE, INPUTS, {"y": "Real"}, search=search, training=TRAINING)


@pytest.fixture(scope="module")
def data():
    return encode(load_dataset(task_of(), 0))[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return houdini.run(task_of(), tmp_path_factory.mktemp("run"), report=False)


def with_formula(run, text):
    update = {"program": text, "formula": text, "reads": list(INPUTS)}
    programs = [run.program().model_copy(update=update)]
    return replace(run, result=run.result.model_copy(update={"programs": programs}))


def typical(encodings):
    def value(encoding):
        level = encoding.levels[int(encoding.fill)] if encoding.levels else encoding.fill
        return int(level) if encoding.kind == "Bool" else level

    return {name: value(encoding) for name, encoding in encodings.items()}


def random_programs(encodings, count):
    programs = Programs(random.Random(0), typical(encodings))
    for _ in range(count):
        text, meaning, _ = programs.summary(3)
        yield text, [meaning(row) for row in TABLE.itertuples()]


def compiled(text, data):
    node = check(text, replace(data.scope, outcome=types.NUMBER))
    return predict(Population([node], [0], data.layout), data.inputs)[0, :, 0].numpy()


def test_random_programs_mean_the_same_in_torch_and_in_the_search(data):
    frame = SharedAtoms(data, PRIMITIVES, np.arange(len(TABLE))).frame
    for text, expected in random_programs(data.layout.encodings, 400):
        assert parse(str(parse(text))) == parse(text)
        for found in (compiled(text, data), frame.compute(parse(text), types.NUMBER)):
            np.testing.assert_allclose(found, expected, 1e-7, 1e-7, err_msg=text)


def test_random_programs_mean_the_same_in_an_exported_file(run, tmp_path):
    from houdini.runs.folder import RunFolder

    for text, expected in random_programs(RunFolder(run.folder).read_model().items, 40):
        (other := with_formula(run, text)).export(tmp_path / "model.py")
        found = runpy.run_path(str(tmp_path / "model.py"))["predict"](TABLE).prediction
        np.testing.assert_allclose(found, expected, 1e-7, 1e-7, err_msg=text)
        assert other.to_latex().count("{") == other.to_latex().count("}")
        assert isinstance(other.to_sympy(), sympy.Expr)


def last_known(visits, field, otherwise):
    return [otherwise, *(visit[field] for visit in visits if visit[field] is not None)][-1]


def test_the_last_of_a_field_is_the_last_that_was_recorded(data):
    fill = data.layout.encodings["visits.bili"].fill
    expected = [last_known(visits, "bili", fill) for visits in TABLE.visits]
    for text in ("last(visits).bili", "last(visits.bili)", "last(map(item.bili, visits))"):
        np.testing.assert_allclose(compiled(text, data), expected)
    wards = np.array([last_known(visits, "ward", "a") for visits in TABLE.visits])
    assert (compiled("last(visits).ward in {b, c}", data) == (wards != "a")).all()
    sick = [last_known(v, "sick", data.layout.encodings["visits.sick"].fill) for v in TABLE.visits]
    found = compiled("if last(visits).sick then a else 0", data)
    np.testing.assert_allclose(found, TABLE.a * sick)


def test_a_summary_chooses_between_branches(data):
    expected = [row.a if len(row.xs) > 2 else sum(row.ws) for row in TABLE.itertuples()]
    for text in ("if count(xs) > 2 then a else sum(ws)", "branch(item > 2, count(xs), a, sum(ws))"):
        np.testing.assert_allclose(compiled(text, data), expected)
    found = compiled("count(filter(a > 5, xs))", data)
    assert found.tolist() == [len(row.xs) * (row.a > 5) for row in TABLE.itertuples()]


@pytest.mark.parametrize(
    "text",
    [
        "pool(visits)",
        "pool(filter(item.bili > a, visits))",
        "pool(map(log(item.bili), visits))",
        "max(map(mlp[Real], visits)) + a",
        "sum(filter(hard(mlp), visits).bili)",
        "sum(map(item.after - item.before, pairs(map(mlp[Real], xs))))",
    ],
)
def test_formulas_and_networks_mix_on_lists(data, text):
    population = Population([check(text, data.scope)] * 2, [0, 1], data.layout)
    output = population(data.inputs.take(torch.arange(len(TABLE))))
    assert output.shape == (2, len(TABLE), 1)
    output.square().sum().backward()
    gradients = torch.cat([weight.grad.flatten() for weight in population.parameters()])
    assert gradients.isfinite().all()
    assert gradients.any()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("last(visits).bil", "expected a field, found 'bil'.*bili"),
        ("last(xs).bili", "expected a record"),
        ("last(visits)", "expected Number.*found Record"),
        ("sum(visits)", "expected items that are numbers"),
        ("mean(visits.ward)", "Count a level"),
        ("last(visits).ward = d", "a level that training has"),
        ("sum(map(item.xs, zip(xs, xs)))", "a further input"),
        ("count(zip(xs, filter(item > 1, ws)))", "Zip first"),
        ("sum(map(2 * mlp(item), xs))", "only arithmetic and tests on the item"),
        ("sum(map(acc + item, xs))", "found 'acc'"),
        ("pool(pairs(xs))", "a list that a network can read"),
        ("item + 1", "found 'item'"),
    ],
)
def test_a_misuse_is_named(data, text, message):
    with pytest.raises(houdini.HoudiniError, match=message):
        check(text, data.scope)


def test_a_record_type_is_printed_as_it_is_read():
    text = 'List[Record[day: Real, "alk.phos": Real, stage: Ordinal[4]]]'
    assert str(parse_type(text)) == text
    assert str(parse('last(visits)."alk.phos"')) == 'last(visits)."alk.phos"'


def test_a_formula_over_records_is_exported_for_torch(run, tmp_path):
    text = "last(visits).bili + sum(map(item.xs * item.ws, zip(xs, ws))) + count(pairs(xs))"
    (other := with_formula(run, text)).export(tmp_path / "model.pt2")
    wards = other.to_module().description["inputs"]["visits"]["fields"]["ward"]
    inputs = {name: torch.tensor(TABLE[name].to_numpy(float)) for name in ("a", "arm")}
    for name, blank in (("xs", 0.0), ("ws", 0.0), ("visits", [0.0] * 4)):
        rows = TABLE[name].tolist()
        if name == "visits":
            codes = {ward: index for index, ward in enumerate(wards)}
            rows = [[[codes.get(v, v) for v in visit.values()] for visit in row] for row in rows]
        padded = np.array([[*row, *[blank] * (7 - len(row))] for row in rows], dtype=float)
        inputs[name] = torch.from_numpy(padded)
        inputs[f"{name}.mask"] = torch.arange(7) < torch.tensor([*map(len, rows)])[:, None]
    found = torch.export.load(tmp_path / "model.pt2").module()(inputs)
    np.testing.assert_allclose(found[:, 0], other.predict(TABLE).prediction, 1e-5)
