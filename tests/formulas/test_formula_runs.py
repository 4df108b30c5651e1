"""Whole runs on tables whose mechanism is known."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import houdini
from helpers import write_task
from houdini.report.answer import describe_answer, typeset
from houdini.report.text import console
from houdini.tasks.builtin.intervened_mnist import draw_table

SETTINGS = "[training]\nrefit = false\nsteps = 150\nseeds = 1\n[search]\nprograms = 15\n"
INPUTS = 'x = "Real"\nz = "Real"\nw = "Real"\narm = "Category"'


def inputs(rows=700, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(1, 3, (rows, 3)).round(3), columns=["x", "z", "w"])
    return table.assign(arm=rng.choice(["a", "b", "c"], rows)), rng


def with_outcome(mechanism, noise=0.03, seed=0):
    table, rng = inputs(seed=seed)
    return table.assign(y=mechanism(table) + rng.normal(0, noise, len(table)))


def run_on(folder, table, search="", library=None, **parts):
    parts = {"data": "", "inputs": INPUTS, "rest": SETTINGS + search} | parts
    return houdini.run(write_task(folder, table, **parts), folder / "run", library=library)


def form_of(formula):
    return re.sub(r"(?<![\w^])\d[\d.]*(e-?\d+)?", "#", formula)


def printed(run):
    with (output := console()).capture() as capture:
        output.print(*describe_answer(run.result), soft_wrap=True)
    return capture.get()


def test_a_rival_is_another_form_and_not_other_constants(tmp_path):
    run = run_on(tmp_path, with_outcome(lambda t: 3 * t.x + 2 * t.z))
    best = run.program().model_copy(update={"fits_as_well": True, "is_shrunk": False})
    texts = ["3 * x + 2 * z", "3.1 * x + 1.9 * z", "2.5 * x * z"]
    programs = [best.model_copy(update={"program": t, "formula": t}) for t in texts]
    text = printed(SimpleNamespace(result=run.result.model_copy(update={"programs": programs})))
    assert text.partition("These fit as well:")[2].split() == ["y", "=", "2.5", "×", "x", "×", "z"]


def test_the_top_program_is_the_mechanism_whatever_the_units(tmp_path):
    table = with_outcome(lambda t: 3 * t.x * np.exp(-0.7 * t.z) * np.where(t.arm == "b", 2, 1))
    run = run_on(tmp_path / "one", table)
    assert form_of(run.program().formula) == "x * exp(-# * z) * (if arm = b then # else #)"
    assert {"formula", "regression", "network"} <= {p.kind for p in run.result.programs}
    assert f"y = {typeset(run.program().formula)}" in printed(run)

    rescaled = run_on(tmp_path / "two", table.assign(x=table.x * 1e4, z=table.z / 370))
    assert form_of(rescaled.program().formula) == form_of(run.program().formula)


def test_what_is_printed_predicts_the_same_when_it_is_given_back(tmp_path):
    table = with_outcome(lambda t: t.x / t.z + (t.arm == "c"))
    table.loc[:40, "x"] = np.nan
    run = run_on(tmp_path, table)
    written = [program for program in run.result.programs if program.formula]
    assert {"formula", "regression"} <= {program.kind for program in written}
    for program in written[:3]:
        search = f"program = '{typeset(program.formula)}'"
        again = run_on(tmp_path / str(program.rank), table, search)
        pd.testing.assert_frame_equal(again.predict(table), run.predict(table, rank=program.rank))
        assert again.program().loss == program.loss
    assert f"it reads x as {run.program().imputed['x']}" in printed(run)


def test_on_noise_the_top_program_is_a_constant(tmp_path):
    run = run_on(tmp_path, with_outcome(lambda t: 5 + 0 * t.x, noise=1))
    assert float(run.program().formula) == pytest.approx(5, abs=0.2)
    assert run.predict(inputs(3)[0]).prediction.tolist() == pytest.approx([5] * 3, abs=0.2)


@pytest.mark.verify
def test_without_a_short_formula_a_network_wins_and_the_cost_is_stated(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2500, 6))
    y = np.tanh(x @ rng.normal(size=(6, 8)) * 0.6 + rng.normal(size=8)) @ rng.normal(size=8)
    table = pd.DataFrame(x, columns=list("abcdef")).assign(y=y)
    declared = "\n".join(f'{name} = "Real"' for name in "abcdef")
    run = run_on(tmp_path, table, inputs=declared, rest="[search]\nprograms = 15\n")
    assert (run.program().kind, run.program().formula) == ("network", None)
    assert re.search(r"(?s)^No short formula fits.*so it loses \d+% of", printed(run))


@pytest.mark.verify
def test_a_second_task_uses_the_first_ones_formula_as_a_term(tmp_path):
    def ratio(t):
        return 4 * t.x / (t.x + 2 * t.z)

    first = with_outcome(ratio, 0.01).rename(columns={"y": "ratio"})
    library = tmp_path / "library"
    run_on(tmp_path / "first", first, library=library, outcome='ratio = "Real"')
    table = with_outcome(lambda t: 3 * ratio(t) + 0.5 * t.w, noise=0.1, seed=1)
    second = run_on(tmp_path / "second", table, library=library)
    assert form_of(second.program().abbreviation.formula) == "# * w + # * ratio_part"
    assert second.result.library.used == ["ratio"]
    assert "@" not in second.program().formula
    np.testing.assert_allclose(
        second.predict(table).prediction, 3 * ratio(table) + 0.5 * table.w, 0.02
    )

    search = 'program = "linear(concat(@ratio(columns), w))"'
    mixed = run_on(tmp_path / "third", table, search, library, rest=f"[search]\n{search}")
    assert mixed.program().loss.test < 0.1
    assert {*re.findall(r"[@a-z]+", mixed.program().formula)} == {"w", "x", "z"}


@pytest.mark.parametrize("kind", ["Category", "Ordinal"])
@pytest.mark.verify
def test_classes_get_their_log_odds(tmp_path, kind):
    table, rng = inputs(2500)
    if kind == "Ordinal":
        chances = np.diff(
            expit(np.subtract.outer([-np.inf, 3, 5, np.inf], (table.x * table.z).to_numpy())),
            axis=0,
        ).T
    else:
        chances = softmax(np.column_stack([0 * table.x, 2 * table.x - 5, 3 - 2 * table.z]), axis=1)
    codes = (rng.random((len(table), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    outcome = f'y = {{ type = "{kind}", levels = ["low", "mid", "top"] }}'
    run = run_on(tmp_path, table.assign(y=np.array(["low", "mid", "top"])[codes]), outcome=outcome)
    assert run.program().formula.startswith("ordinal(" if kind == "Ordinal" else "{mid: ")
    assert np.abs(run.predict(table).filter(like="probability") - chances).mean(axis=None) < 0.02
    assert all(p.formula for p in run.result.programs if p.kind == "regression")


def test_the_sum_of_the_items_above_a_threshold_is_found(tmp_path):
    rng = np.random.default_rng(0)
    lists = [rng.uniform(0, 8, rng.integers(1, 7)).round(2) for _ in range(400)]
    y = [xs[xs > 3].sum() + rng.normal(0, 0.05) for xs in lists]
    table = pd.DataFrame({"xs": [str(xs.tolist()) for xs in lists], "y": y})
    settings = "[training]\nsteps = 30\nseeds = 1\n[search]\nprograms = 6\n"
    run = run_on(tmp_path, table, inputs='xs = "List[Real]"', rest=settings)
    assert run.program().formula == "sum(filter(item > 3, xs))"


@pytest.mark.parametrize(
    ("search", "form"),
    [
        ('program = "const * z + const * exp(const * x)"', "# * z + # * exp(-# * x)"),
        ('sketch = "const * z + ?"', "# * z + # * exp(-# * x)"),
    ],
)
def test_a_sketch_is_fitted_in_the_datas_units(tmp_path, search, form):
    table = with_outcome(lambda t: 2.5 * t.z + 9 * np.exp(-1.3 * t.x))
    run = run_on(tmp_path, table.assign(x=table.x * 1000), search)
    assert form_of(run.program().formula) == form
    assert run.program().loss.test < 0.03


def test_a_sketchs_condition_is_found(tmp_path):
    table = with_outcome(lambda t: np.where(t.w > 2.2, 2 * t.x, -t.z))
    run = run_on(tmp_path, table, 'sketch = "if ? then const * x else ?"')
    assert form_of(run.program().formula) == "if w > # then # * x else -z"


def test_a_formula_is_fitted_around_a_network(tmp_path):
    table = with_outcome(lambda t: 300 * t.x / t.z + 200 * np.sin(2 * t.w), noise=5)
    run = run_on(tmp_path, table, rest='[search]\nsketch = "? + mlp(w)"\nprograms = 3')
    assert run.program().kind == "mixed"
    assert re.search(r"\* x / z.*mlp\(w\)", run.program().program)
    assert run.program().loss.test < 10


def test_only_the_listed_operators_are_used(tmp_path):
    table = with_outcome(lambda t: np.sin(2 * t.x) + t.z)
    run = run_on(tmp_path / "some", table, 'primitives = ["linear", "+", "*", "log"]')
    formulas = [c.program for c in run.result.search.candidates if c.kind == "formula"]
    assert formulas
    assert not any(re.search(r"sin|cos|exp|if|[<>^/]", formula) for formula in formulas)
    run = run_on(tmp_path / "none", table, 'primitives = ["linear", "filter"]')
    assert {c.kind for c in run.result.search.candidates} == {"regression"}


def test_an_undefined_row_gets_an_empty_prediction_and_a_note(tmp_path):
    table = with_outcome(lambda t: np.log(t.x))
    run = run_on(tmp_path, table, 'program = "log(x)"')
    predicted = run.predict(table.head(3).assign(x=[1, -1, np.e]))
    np.testing.assert_allclose(predicted.prediction, [0, np.nan, 1], atol=1e-6)
    assert any("undefined" in note for note in predicted.attrs["notes"])


def test_test_rows_change_no_formula(tmp_path):
    table = with_outcome(lambda t: t.x * t.z)
    table["split"] = np.resize(["train", "train", "validation", "test"], len(table))
    changed = table.copy()
    changed.loc[table.split == "test", ["x", "y"]] *= -7
    settings = "[training]\nsteps = 10\nseeds = 1\n[search]\nprograms = 6\n"
    found = [
        run_on(
            tmp_path / name, rows, data='split = "split"', rest=settings
        ).result.search.candidates
        for name, rows in (("one", table), ("two", changed))
    ]
    assert found[0] == found[1]
    assert found[0][0].program == "x * z"


def test_a_learnt_curve_is_proposed_where_no_short_formula_has_its_shape(tmp_path):
    heights = np.random.default_rng(0).normal(size=14)
    table = with_outcome(lambda t: 2 * t.x * t.z + np.interp(t.w, np.linspace(1, 3, 14), heights))
    run = run_on(tmp_path, table, 'primitives = ["linear", "mlp", "filter", "+", "*"]')
    (mixed,) = (c.program for c in run.result.search.candidates if c.kind == "mixed")
    assert re.fullmatch(r"[\d.]+ \* x \* z.* mlp\(w\).*", mixed)


def test_only_a_pair_that_interacts_is_plotted(tmp_path):
    run = run_on(tmp_path, with_outcome(lambda t: t.x), 'program = "x * (arm = b) + z^2 + w"')
    stored = json.loads((run.folder / "diagnostics.json").read_text(encoding="utf-8"))
    (pair,) = stored["interactions"]
    assert (pair["effect"]["variable"], pair["by"]) == ("x", "arm")
    curves = pair["effect"]["predictions"]
    np.testing.assert_allclose(
        np.subtract(curves["b"], curves["a"]), pair["effect"]["numbers"], 1e-4
    )


@pytest.mark.parametrize(
    ("kind", "sketch", "form"),
    [
        ("Ordinal", "ordinal(const * x + ?, const, const)", "ordinal(# * x + # * z, #, #)"),
        ("Category", "{0: const * x + const, 1: const}", "{#: -# * x + #, #: -#}"),
    ],
)
def test_a_sketch_for_classes_is_fitted_in_the_datas_units(tmp_path, kind, sketch, form):
    table, rng = inputs()
    y = np.digitize(4 * table.x + 3 * table.z + rng.logistic(0, 0.4, len(table)), [13, 15])
    table = table.assign(x=100 * table.x, y=y)
    run = run_on(tmp_path, table, f'sketch = "{sketch}"', outcome=f'y = "{kind}"')
    assert form_of(run.program().formula) == form
    assert run.program().loss.test < 0.9 * run.result.baseline.loss.test


def test_a_regression_on_a_modules_classes_has_no_formula(tmp_path):
    table = inputs()[0].assign(y=lambda t: np.digitize(t.x, [1.7, 2.3]))
    parts = {"library": tmp_path / "library", "outcome": 'y = "Category"'}
    run_on(tmp_path / "first", table, 'program = "{1: x, 2: 2 * x - 2}"', **parts)
    second = run_on(tmp_path / "second", table, 'program = "linear(@y(columns))"', **parts)
    assert second.program().formula is None


def test_a_timestamp_is_told_from_the_intercept(tmp_path):
    table = with_outcome(lambda t: 2 * t.x + t.z)
    table["x"] = 1.7e9 + 2000 * table.x
    run = run_on(tmp_path, table, 'program = "const * x + const * z + const"')
    assert run.program().formula.startswith("0.001 * x + z - 1")


def test_separated_classes_get_moderate_constants(tmp_path):
    table = inputs()[0].assign(y=lambda t: t.x > 2)
    run = run_on(tmp_path, table, 'program = "const * x + const"', outcome='y = "Bool"')
    assert 10 < float(run.program().formula.split()[0]) < 100


def test_a_lone_constant_is_fitted_and_an_undefined_formula_is_told_so(tmp_path):
    table = with_outcome(lambda t: 7 + 0 * t.x)
    assert run_on(tmp_path / "one", table, 'program = "const"').program().formula == "7"
    with pytest.raises(houdini.HoudiniError, match=r"undefined.*Change the formula"):
        run_on(tmp_path / "two", table, 'program = "const * log(x - 2)"')


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_regression_is_written_without_an_input_that_never_varies(tmp_path):
    table = with_outcome(lambda t: 2 * t.x + t.w + (t.arm == "c")).assign(z=1.0)
    formula = run_on(tmp_path, table, 'program = "linear(columns)"').program().formula
    assert "(arm = c)" in formula
    assert "z" not in formula


def test_a_certified_cause_that_the_formula_lacks_is_pointed_out(tmp_path):
    table = with_outcome(lambda t: 2 * t.x + (t.arm == "b"))
    run = run_on(tmp_path, table, 'program = "2 * x"\n[causes]\nrandomised = ["arm", "x"]')
    assert "Certified as a cause, but left out: arm." in " ".join(printed(run).split())


@pytest.mark.verify
def test_a_table_of_steps_is_not_imitated_by_curves_that_gain_faster_at_first(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(draw_table(rng.integers(10, size=3000), rng))
    table = table[["digit", "occupation", "gender", "age"]].assign(y=table.y1)
    declared = 'digit = "Real"\noccupation = "Bool"\ngender = "Bool"\nage = "Real"'
    top = run_on(
        tmp_path, table, inputs=declared, rest="[training]\nsteps = 20\nseeds = 1"
    ).program()
    assert top.loss.test < 0.005
    assert not re.search(r"sin|cos|exp|log|abs|\^|/", top.formula)
