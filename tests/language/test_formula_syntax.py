"""Formulas as text: what they parse to, how they print, and which of them are well typed."""

import random

import pytest

from houdini.language import types
from houdini.language.checker import check
from houdini.language.scope import Scalar, Scope
from houdini.language.syntax.parser import parse, parse_type
from houdini.language.syntax.printer import show
from houdini.language.terms import LanguageError

SCALARS = {
    "x": Scalar(),
    "z": Scalar(),
    "in": Scalar(),
    "log": Scalar(),
    "body mass": Scalar(),
    "sex": Scalar("Bool", ("female", "male")),
    "region": Scalar("Category", ("east", "far north", "west")),
    "grade": Scalar("Ordinal", ("1", "2", "5")),
}


def scope(outcome="Real", classes=()):
    inputs = {"xs": parse_type("List[Real]")}
    return Scope(parse_type(outcome), tuple(SCALARS), inputs, scalars=SCALARS, classes=classes)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("2×x − z**2", "2 * x - z^2"),
        ("1/x/z", "1 / x / z"),
        ("x^-2", "1 / x^2"),
        ("-x^2", "-x^2"),
        ("(-2)^x", "(-2)^x"),
        ("x - (z - 1)", "x - (z - 1)"),
        ("1.50e-07*x", "1.5e-7 * x"),
        ("1 < x ≤ 3", "1 < x and x <= 3"),
        ('region == "far north"', 'region = "far north"'),
        ("not region = east", "region != east"),
        ("1 + (if x > 2 then x else 3)", "1 + (if x > 2 then x else 3)"),
    ],
)
def test_a_formula_prints_in_one_spelling(text, printed):
    assert show(parse(text)) == printed


def random_formula(rng, depth):
    if depth == 0:
        return rng.choice(["x", "z", "2", "0.5", "1e-9", '"body mass"', "grade"])
    a, b, c = (random_formula(rng, rng.randrange(depth)) for _ in range(3))
    forms = ["({}) + {}", "{} - ({})", "{} * ({})", "({}) / ({})", "({})^({})", "-({})", "log({})"]
    forms += ["(if {} > {} and sex then {} else x)", "(region in {{east, west}}) * {}"]
    return rng.choice(forms).format(a, b, c)


def test_a_printed_formula_parses_back_and_is_well_typed():
    rng = random.Random(0)
    for _ in range(300):
        printed = show(parse(random_formula(rng, 4)))
        assert show(parse(printed)) == printed
        assert check(printed, scope()).type == types.REAL


@pytest.mark.parametrize(
    ("program", "outcome"),
    [
        ("1 + x + z + grade + x * z * x", "Real"),
        ('log("log") + in', "Bool"),
        ("if missing(x) or sex then 0 else hinge(x - 2)", "Survival"),
        ("sum(filter(item > 3, xs)) / count(xs)", "Real"),
        ("2 * x + mlp(z)", "Real"),
        ("branch(hard(linear), x, z, 2)", "Real"),
        ("branch(item > 2, x, linear(z), mlp(z))", "Bool"),
        ("linear(concat(log(x), z))", "Real"),
        ("{b: 2 * x, c: z}", "Category[3]"),
        ("ordinal(x, -1, 1)", "Ordinal[3]"),
    ],
)
def test_formulas_and_networks_mix(program, outcome):
    classes = ("a", "b", "c") * outcome.endswith("]")
    assert check(program, scope(outcome, classes)).type == parse_type(outcome)


@pytest.mark.parametrize(
    ("program", "outcome", "reason"),
    [
        ("2 * region", "Real", "Test them, as in (region = east)"),
        ("region = est", "Real", "found 'est'"),
        ("x = high", "Real", "To compare, use < or >"),
        ("if x then 1 else 2", "Real", "expected Condition"),
        ("2 * x", "Category[3]", "Give classes their log odds"),
        ("{b: x, b: z}", "Category[3]", "found one twice"),
        ("ordinal(x, 1)", "Ordinal[3]", "a score and 2 thresholds"),
    ],
)
def test_an_ill_typed_formula_is_told_its_remedy(program, outcome, reason):
    with pytest.raises(LanguageError) as caught:
        check(program, scope(outcome, ("a", "b", "c") * outcome.endswith("]")))
    assert reason in caught.value.reason
