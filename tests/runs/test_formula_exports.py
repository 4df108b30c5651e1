"""Formulas as Python, SymPy and LaTeX, against `Run.predict`."""

import ast
import json
import random
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.special import expit, softmax

import houdini
import shapes
from houdini.language.arithmetic import CONSTANT
from houdini.language.lists.terms import SUMMARIES
from houdini.language.operators import OPERATIONS, OPERATORS
from houdini.language.terms import leaf_names
from houdini.outcomes.registry import OUTCOME_TYPES
from houdini.runs.exports.formula import OUTCOME_KINDS
from mixed_cohort import (
    INPUTS,
    OUTCOMES,
    ROWS,
    cohort,
    random_formula,
    run_of,
    with_gaps,
)

NAMES = [
    *('a"); import os #', "lambda", "E", "I", "x_1 & 50%", r"$\alpha$", '"""', "'''", "two\nlines"),
    *("back\\", "年齢", "доза", "β", "x²", "x2", "np", "frame", "2nd", "a b", "a_b", "%s {0} ~^"),
    *("prediction", "read_numbers", "__debug__", "float", "[level = E]"),
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return {
        kind: run_of(tmp_path_factory.mktemp(kind), cohort(), INPUTS, *outcome)
        for kind, outcome in OUTCOMES.items()
    }


def with_formula(run, text):
    """The run with another formula, which needs no training since it has no weights."""
    inputs = json.loads((run.folder / "model.json").read_bytes())["task"]["inputs"]
    reads = [name for name in inputs if name in leaf_names(houdini.parse(text))]
    return with_programs(run, {"program": text, "formula": text, "reads": reads})


def with_programs(run, *updates):
    programs = [run.program().model_copy(update=update) for update in updates]
    return replace(run, result=run.result.model_copy(update={"programs": programs}))


def exported(run, folder):
    run.export(folder / "model.py")
    return runpy.run_path(str(folder / "model.py"))["predict"]


def clean(table):
    """With lists in place of their text, and nothing that only `Run.predict` can read."""
    if "arm" not in table:
        return table
    lists = {name: table[name].fillna("[]").map(as_list) for name in ("xs", "tags", "flags")}
    return table.assign(
        **lists, arm=table.arm.mask(table.arm == "d"), grade=table.grade.mask(table.grade == 3)
    )


def as_list(cell):
    return json.loads(cell.replace('"t"', "null")) if isinstance(cell, str) else cell


def assert_predicts_alike(run, table, folder):
    table = clean(table)
    found = exported(run, folder)(table)
    pd.testing.assert_frame_equal(found, run.predict(table), rtol=1e-7, atol=1e-9)
    return found


def evaluated(expression, row):
    """A SymPy expression's value on a row of the cohort, by the symbols that the docs list."""
    values = {name: row[name] for name in ("x", "z", "grade")}
    values |= {"[missing(x)]": 0, "[sex = male]": row.sex == "male", "[smoker = True]": row.smoker}
    values |= {f"[arm = {level}]": row.arm == level for level in "abc"}
    values |= {"[age = up to 40]": row.age <= 40, "[age = over 200]": 0}
    xs, tags, flags = (json.loads(row[name]) for name in ("xs", "tags", "flags"))
    values |= {"count(xs)": len(xs), "count(tags)": len(tags), "count(flags)": len(flags)}
    items = {"xs": xs, "[tags = q r]": [tag == "q r" for tag in tags], "flags": flags}
    sums = {}
    for total in expression.atoms(sympy.Sum):
        ((index, first, last),) = total.limits
        indices = range(first, last.subs({s: values[s.name] for s in last.free_symbols}) + 1)
        sums[total] = sympy.Add(*(total.function.subs(index, i) for i in indices))
    known = {sympy.Symbol(name): sympy.S(value * 1) for name, value in values.items()}
    for name, own in items.items():
        base = sympy.IndexedBase(sympy.Symbol(name))
        known |= {base[index]: sympy.S(item * 1) for index, item in enumerate(own)}
    return float(expression.xreplace(sums).xreplace(known))


def test_every_operator_has_a_translation():
    # A `const` is a weight, so no formula has one.
    others = {"in", "missing", "{:}", "ordinal", "zip", "pairs", "."}
    assert OPERATORS.keys() - {CONSTANT} == {*OPERATIONS, *SUMMARIES, *others}
    assert all(operation.numpy for operation in OPERATIONS.values())
    assert [name for name, operation in OPERATIONS.items() if not operation.sympy] == ["if"]


def test_every_type_of_outcome_can_be_exported():
    assert set(OUTCOME_TYPES) == set(OUTCOME_KINDS) == set(OUTCOMES)


@pytest.mark.verify
def test_random_formulas_give_the_same_numbers_everywhere(runs, tmp_path):
    rng, table, compared = random.Random(0), with_gaps(cohort()), 0
    for _ in range(50):
        run = with_formula(runs["Real"], text := random_formula(rng, 4))
        found = exported(run, tmp_path)(clean(table)).prediction
        if (defined := table[found.notna()]).empty:
            continue
        expected = run.predict(clean(defined)).prediction
        np.testing.assert_allclose(found.dropna(), expected, 1e-6, 1e-9, err_msg=text)
        expression = run.to_sympy()
        for label in defined.index.intersection(table.index[-2:]):
            symbolic = evaluated(expression, table.loc[label])
            assert symbolic == pytest.approx(expected[label], rel=1e-6, abs=1e-9), text
            compared += 1
        assert run.to_latex().count("{") == run.to_latex().count("}")
    assert compared > 70


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("Real", "7"),
        ("Real", 'x + z + grade + sex + smoker + (arm = a) + (age = "40 to 60") + sum(xs)'),
        ("Real", "missing(z) + 2 * missing(arm) + 4 * missing(age) + 8 * missing(smoker)"),
        ("Real", "count(filter(missing(item), xs)) + count(filter(item in {p, other}, tags))"),
        ("Real", "exp(smoker)^(-grade) - (x > 1) + sex / 3 + (z in {1, 2.5}) + 2^-1"),
        ("Survival", "0.5 * x - log(z)"),
        ("Count", "0.5 * x - log(z)"),
        ("Bool", "x - 1"),
        ("Bool", "-2"),
        ("Category", "{mild: x, severe: 800 * (z - 2)}"),
        ("Category", "{severe: 1}"),
        ("Ordinal", "ordinal(2 * x, 3, z)"),
        ("Ordinal", "{3: if x > 1 then z else 0}"),
    ],
)
def test_the_file_predicts_as_the_run_does(runs, tmp_path, kind, text):
    run, table = with_formula(runs[kind], text), with_gaps(cohort())
    found = assert_predicts_alike(run, table, tmp_path)
    assert list(exported(run, tmp_path)(clean(table)[:0])) == list(found)


def test_a_formula_may_have_thousands_of_terms(runs, tmp_path):
    run = with_formula(runs["Real"], " + ".join(["x"] * 4000))
    np.testing.assert_allclose(exported(run, tmp_path)(cohort()).prediction, 4000 * cohort().x)


@pytest.mark.parametrize(
    "test",
    [
        "item > 1",
        "item != 1 and item <= 3",
        "not (item < 1 or item in {3, 4.25})",
        "(if item >= 3 then 0 else item) > 0.75",
    ],
)
def test_sympy_can_compare_a_filtered_sum(runs, test):
    run = with_formula(runs["Real"], f"if sum(filter({test}, xs)) > 0.9 then x else z")
    table, expression = cohort()[:12], run.to_sympy()
    found = [evaluated(expression, row) for _, row in table.iterrows()]
    np.testing.assert_allclose(found, run.predict(table).prediction)


def test_classes_give_log_odds_in_sympy(runs):
    row = (table := cohort()[:1]).iloc[0]

    def both(kind, text):
        run = with_formula(runs[kind], text)
        log_odds = {key: evaluated(value, row) for key, value in run.to_sympy().items()}
        return log_odds, run.predict(table).iloc[0, 1:].to_numpy(float)

    log_odds, chances = both("Category", "{mild: x, severe: z}")
    assert list(log_odds) == ["mild", "none at all", "severe"]
    assert softmax(list(log_odds.values())) == pytest.approx(chances)
    log_odds, chances = both("Ordinal", "ordinal(x, 4, z)")
    assert list(log_odds) == ["> 1", "> 2"]
    assert expit(list(log_odds.values())) == pytest.approx(1 - chances.cumsum()[:2])


@pytest.mark.parametrize(
    ("kind", "text"),
    [("Real", "log(x)"), ("Real", "1 / hinge(x)"), ("Bool", "sqrt(x)"), ("Ordinal", "{2: log(x)}")],
)
def test_an_undefined_row_gets_an_empty_prediction(runs, tmp_path, kind, text):
    predict = exported(with_formula(runs[kind], text), tmp_path)
    found = predict(pd.DataFrame({"x": [2.0, -1.0]}))
    assert found.iloc[0].notna().all()
    assert found.iloc[1].isna().all()


@pytest.mark.parametrize("text", ["x + 1 / 0", "x * (-8)^0.5", "x + 10^400", "x / 0 - 2 / 0 * x"])
def test_an_undefined_constant_raises_nothing(runs, tmp_path, text):
    predict = exported(with_formula(runs["Real"], text), tmp_path)
    assert predict(cohort()).prediction.isna().all()


def test_the_file_reads_what_pandas_makes_of_the_training_table(tmp_path):
    cells = {
        "padded": ("Category", ["01", "02", "10", ""], "padded + (padded = 02)"),
        "halves": ("Ordinal", ["0.50", "1.0", "1.50"], "halves"),
        "shouted": ("Bool", ["TRUE", "FALSE", ""], "shouted"),
        "answer": ("Bool", ["Yes", "No", ""], "answer"),
        "coded": ("Bool", ["1", "2"], "coded + (if coded then 3 else 0)"),
        "word": ("Category", ["Left", "right", ""], "missing(word) + (word = Left)"),
        "share": ("Real", ["8.9", "12", "NA", "-0.5"], "share"),
    }
    table = pd.DataFrame({name: np.resize(parts[1], ROWS) for name, parts in cells.items()})
    table = table.assign(y=cohort().y)
    inputs = "\n".join(f'{name} = "{parts[0]}"' for name, parts in cells.items())
    text = " + ".join(f"{k + 1}.1 * ({parts[2]})" for k, parts in enumerate(cells.values()))
    run = run_of(tmp_path, table, inputs, 'y = "Real"', text)
    found = exported(run, tmp_path)(pd.read_csv(tmp_path / "data.csv"))
    np.testing.assert_allclose(found, run.predict(tmp_path / "data.csv"))


def test_the_file_reads_lists_and_other_dtypes(runs, tmp_path):
    text = "sum(xs) + count(filter(item = p, tags)) + sum(flags) + (x > 1.2) + grade + (arm = a)"
    table = cohort().assign(
        x=np.float32(1.2),
        xs=lambda t: t["xs"].map(json.loads).map(np.array),
        tags=lambda t: t.tags.map(json.loads),
        flags=lambda t: t["flags"].map(lambda cell: tuple(map(bool, json.loads(cell)))),
        grade=lambda t: t.grade.astype("Int64").mask(t.grade == 2),
        arm=lambda t: t.arm.astype("category"),
    )
    assert_predicts_alike(with_formula(runs["Real"], text), table, tmp_path)


def test_the_file_names_a_bad_column(runs, tmp_path):
    predict = exported(runs["Real"], tmp_path)
    with pytest.raises(ValueError, match="needs one column 'x', and has none"):
        predict(cohort().drop(columns="x"))
    with pytest.raises(ValueError, match="'x' needs plain numbers or NaN, and has 'high'"):
        predict(pd.DataFrame({"x": [1, "high"]}))


def test_a_visible_variable_is_a_column(tmp_path):
    image = {"type": shapes.IMAGE, "visible": {"corner": "Category"}}
    search, training = {"program": "2 * corner"}, {"steps": 3, "image_steps": 3, "seeds": 1}
    table = shapes.singles(ROWS).assign(y=cohort().y)
    task = shapes.task(table, {"image": image}, {"y": "Real"}, search, training)
    predict = exported(houdini.run(task, tmp_path / "run"), tmp_path)
    assert predict(table[["corner"]]).prediction.tolist() == (2 * table.corner).tolist()
    assert 'the image "image". Here it must be a column.' in " ".join(
        (tmp_path / "model.py").read_text(encoding="utf-8").split()
    )


@pytest.fixture(scope="module")
def oddly_named(tmp_path_factory):
    """A run, and its table, in which `NAMES` are the names of columns, levels and classes."""
    rng, outcome = np.random.default_rng(0), NAMES[0] + NAMES[6]
    table = pd.DataFrame({name: rng.normal(size=4 * ROWS).round(2) for name in NAMES})
    table["level"] = np.resize(NAMES, len(table))
    table[outcome] = np.resize(NAMES[4:11], len(table))
    terms = [f"{k + 2} * {json.dumps(name)}" for k, name in enumerate(NAMES)]
    terms += [f"{k + 2} * (level = {json.dumps(name)})" for k, name in enumerate(NAMES)]
    text = f"{{{json.dumps(NAMES[6])}: {' + '.join(terms)}}}"
    inputs = dict.fromkeys(NAMES, "Real") | {"level": "Category"}
    training = {"steps": 3, "seeds": 1}
    task = shapes.task(table, inputs, {outcome: "Category"}, {"program": text}, training)
    return houdini.run(task, tmp_path_factory.mktemp("names"), report=False), table


def test_names_stay_text_in_python_and_sympy(oddly_named, tmp_path):
    run, table = oddly_named
    assert_predicts_alike(run, table, tmp_path)
    tree = ast.parse((tmp_path / "model.py").read_bytes())
    imported = {node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)}
    assert imported == {"numpy", "pandas"}
    expression = run.to_sympy()[NAMES[6]]
    coefficients = [expression.coeff(sympy.Symbol(name)) for name in NAMES]
    assert coefficients == list(range(2, len(NAMES) + 2))
    assert len(expression.free_symbols) == 2 * len(NAMES)


def test_names_stay_text_in_latex(oddly_named):
    text = oddly_named[0].to_latex()
    assert r"\text{x\_1 \& 50\%}" in text
    assert r"\text{\$\textbackslash{}alpha\$}" in text
    assert r"\text{lambda}" in text


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("Real", "z - 2 * x^2 / (1 + z)", r"y = z - \frac{2 \cdot x^{2}}{1 + z}"),
        (
            "Real",
            "z - (x - 1) - 3 * (x + z)",
            r"y = z - \left(x - 1\right) - 3 \cdot \left(x + z\right)",
        ),
        ("Real", "(z / z)^-2", r"\frac{1}{\left(\frac{z}{z}\right)^{2}}"),
        ("Bool", "2 * (arm != a)", r"P(sick = yes) = 2 \cdot \mathbf{1}\left[arm \neq a\right]"),
        ("Real", "if x > 1 then z else 0", r"\begin{cases} z & for\: x > 1 \\0 & otherwise"),
        ("Ordinal", "ordinal(x, 2, -1)", r"P(stage > 1) &= \eta{} + 1 \\"),
    ],
)
def test_latex_keeps_a_formula_as_it_is_written(runs, kind, text, expected):
    latex = with_formula(runs[kind], text).to_latex()
    assert expected in re.sub(r"\\text\{(\w+)\}", r"\1", latex)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(runs, oddly_named, tmp_path):
    rng = random.Random(1)
    many = " + ".join(random_formula(rng, 3) for _ in range(40))
    for run in (oddly_named[0], with_formula(runs["Ordinal"], f"ordinal({many}, 0, 1)")):
        run.export(tmp_path / "formula.tex")
        line = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-draftmode", "formula.tex"]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, input=b"", check=False)
        assert done.returncode == 0, done.stdout[-2000:]


def test_a_network_gets_an_error_that_names_a_formula(runs, tmp_path):
    network = {"program": "mlp(x)", "formula": None}
    with pytest.raises(houdini.HoudiniError, match="No kept program has one"):
        with_programs(runs["Real"], network).to_latex()
    run = with_programs(runs["Real"], network, {"rank": 2, "program": "linear(x)"})
    with pytest.raises(houdini.HoudiniError, match=r"program 1 holds a network.*--rank 2"):
        run.export(tmp_path / "model.py")
    assert not list(tmp_path.iterdir())
    assert run.to_sympy(2) == sympy.Symbol("x")


@pytest.mark.parametrize("name", ["model.py", "formula.tex"])
def test_only_an_earlier_export_is_replaced(runs, tmp_path, name):
    runs["Bool"].export(path := tmp_path / name)
    runs["Real"].export(path)
    ours = path.read_text(encoding="utf-8")
    assert "sick" not in ours
    path.write_text(edited := ours.partition("\n")[2], encoding="utf-8")
    with pytest.raises(houdini.HoudiniError, match="exists already"):
        runs["Real"].export(path)
    assert path.read_text(encoding="utf-8") == edited
    runs["Real"].export(path, overwrite=True)
    assert path.read_text(encoding="utf-8") == ours


def test_the_command_needs_no_torch_and_the_file_no_houdini(runs, tmp_path):
    arguments = ["export", str(runs["Real"].folder), "-o", "model.py"]
    script = f"""
import runpy, sys
sys.modules["torch"], sys.argv[1:] = None, {arguments}
try:
    runpy.run_module("houdini", run_name="__main__")
except SystemExit as end:
    assert not end.code
sys.modules.update({{name: None for name in sys.modules if name.startswith("houdini")}})
import model, pandas
print(model.predict(pandas.DataFrame({{"x": [2.5]}})).prediction[0])
"""
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout.endswith("call predict(frame).\n2.5\n"), done.stdout + done.stderr
