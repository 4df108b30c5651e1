import random

import pytest

from helpers import scope
from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.checker import check, check_sketch
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Primitive
from houdini.language.syntax.parser import parse, parse_type
from houdini.language.syntax.printer import show, show_type
from houdini.language.terms import Call, Hole, LanguageError, Number, Quoted, Selection
from houdini.language.unification import resolve, unify

MIXED = scope(
    columns=["age", "sex", "tumour size", "mlp"],
    visible={"slide": ["grade"]},
    slide="Image[3, 8, 8]",
    xs="List[Image[1, 8, 8]]",
    g="Graph[Real]",
)


@pytest.mark.parametrize(
    "text",
    [
        "Real",
        "Tensor[3, n]",
        "List[Image[1, 28, 28]]",
        "(a -> b) -> c[a] -> c[b]",
        "((b, a) -> b) -> Initial[b] -> Graph[a] -> b",
        "Pred[Variable] -> Variables",
    ],
)
def test_types_round_trip(text):
    assert show_type(parse_type(text)) == text


def test_random_terms_round_trip():
    rng = random.Random(0)
    names = ["a", "größe", "tumour size", 'say "hi"', "back\\slash", "1st", "{x}", "a\nb", "年龄"]

    def term(depth):
        leaves = [
            Quoted(rng.choice(names)),
            Selection(frozenset(rng.sample(names, rng.randint(1, 3)))),
            Number(rng.randrange(100)),
            Hole(rng.choice([None, types.REAL])),
        ]
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(leaves)
        args = tuple(term(depth - 1) for _ in range(rng.randrange(4)))
        return Call(rng.choice(["f", "größe"]), args, rng.choice([None, types.HIDDEN]))

    for _ in range(300):
        original = term(4)
        assert parse(show(original)) == original


def test_unification_solves_dimensions_and_tells_lists_from_graphs():
    solved = unify(parse_type("c[Tensor[n]] -> n"), parse_type("Graph[Tensor[4]] -> m"), {})
    assert resolve(parse_type("c[Tensor[m]]"), solved) == parse_type("Graph[Tensor[4]]")
    assert unify(parse_type("List[a]"), parse_type("Graph[a]"), {}) is None
    assert unify(parse_type("Tensor[n, n]"), parse_type("Tensor[2, 3]"), {}) is None
    assert unify(parse_type("a"), parse_type("List[a]"), {}) is None


@pytest.mark.parametrize(
    ("program", "reads"),
    [
        ("mlp(concat(cnn(slide), columns))", {"grade", "age", "sex", "tumour size", "mlp"}),
        ('linear(filter({age, "tumour size"}, columns))', {"age", "tumour size"}),
        ('mlp(concat("mlp", age))', {"mlp", "age"}),
        ("compose(mlp, filter({sex}))(columns)", {"sex"}),
        ("branch(hard(mlp), sex, linear(age), mlp(age))", {"sex", "age"}),
        ("fold(add(cnn), zeros)(filter(soft(cnn), xs))", {"xs"}),
        ("fold(mlp, zeros, repeat(3, conv(pool), g))", {"g"}),
        ("mlp(concat(fold(mlp, zeros, map(cnn, xs)), age))", {"xs", "age"}),
    ],
)
def test_checker_accepts_and_knows_what_is_read(program, reads):
    node = check(program, MIXED)
    assert (node.type, node.reads) == (types.REAL, reads)


@pytest.mark.parametrize(
    ("program", "marked", "words"),
    [
        ("mlp(columns", "", "found the end"),
        ("mlp(, age)", ",", "a number or a quoted name, found ','"),
        ("mlp(age) $", "$", "expected '(', an operator or the end, found '$'"),
        ("mpl(age)", "mpl", "Did you mean 'mlp'?"),
        ("mlp(colums)", "colums", "Did you mean 'columns'?"),
        ("mlp(filter({aeg}, columns))", "{aeg}", "Did you mean 'age'?"),
        ("mlp[real](age)", "real", "Did you mean 'Real'?"),
        ("mlp[Image[3]](age)", "Image[3]", "expected the form Image[3, 128, 128]"),
        ("mlp[Bool](age)", "mlp[Bool](age)", "expected Real (the outcome's type), found Bool"),
        ("mlp(xs)", "xs", "found List[Image[1, 8, 8]]"),
        ("pool(g)", "g", "expected List[a] as argument 1 of pool, found Graph[Real]"),
        ("mlp(age, sex)", "mlp(age, sex)", "expected 1 argument to mlp, found 2"),
        ("mlp(concat(age, columns))", "concat(age, columns)", "found age twice"),
        ("mlp(filter({grade}, columns))", "filter({grade}, columns)", "found grade"),
        ("fold(mlp, zeros, repeat(0, conv(pool), g))", "repeat(0, conv(pool), g)", "found 0"),
        ("mlp(?)", "?", "found a hole"),
    ],
)
def test_errors_point_at_the_place(program, marked, words):
    with pytest.raises(LanguageError) as caught:
        check(program, MIXED)
    _, line, carets = str(caught.value).splitlines()
    assert "".join(c for c, mark in zip(line, carets, strict=False) if mark == "^") == marked
    assert words in caught.value.reason


def test_an_error_in_a_later_line_names_the_line():
    with pytest.raises(LanguageError, match="line 2, column 3"):
        check("mlp(\n  agee)", MIXED)


def test_deep_nesting_is_refused_and_does_not_overflow():
    with pytest.raises(LanguageError, match="levels of nesting"):
        parse("mlp(" * 5000 + "age" + ")" * 5000)


def test_a_sketch_is_checked_around_its_holes():
    assert check_sketch("fold(?, zeros, ?)", MIXED) == parse("fold(?, zeros, ?)")
    with pytest.raises(LanguageError, match="expected Initial"):
        check_sketch("fold(?, age, ?)", MIXED)


def test_one_record_adds_a_primitive():
    registry = {**PRIMITIVES, "dot": Primitive("dot", "Tensor[n] -> Tensor[n] -> Real", "")}
    vectors = scope(u="Tensor[3]", v="Tensor[3]", w="Tensor[4]")
    assert check("dot(u, v)", vectors, registry).type == types.REAL
    with pytest.raises(LanguageError, match=r"expected Tensor\[3\] as argument 2 of dot"):
        check("dot(u, w)", vectors, registry)


def test_a_wide_program_is_refused_though_it_is_shallow():
    text = "x"
    for _ in range(11):
        text = f"f({text}, {text})"
    with pytest.raises(HoudiniError, match="at most 1,000 pairs of brackets"):
        parse(text)
