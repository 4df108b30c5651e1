"""Which programs the queues propose, and in what order."""

from dataclasses import replace
from itertools import islice

import pytest

import houdini
from helpers import scope, space_of, write_task
from houdini.language.checker import check
from houdini.language.primitives import PRIMITIVES
from houdini.language.queries import trains_images
from houdini.language.registry import Primitive, Role
from houdini.language.syntax.parser import parse
from houdini.language.syntax.printer import show
from houdini.synthesis.search.prefixes import Prefix, PrefixBuilder
from houdini.synthesis.search.priority import by_priority, combinators_in
from houdini.synthesis.search.proposals import propose
from houdini.synthesis.search.queues import Queues
from houdini.synthesis.search.space import LibraryComponents

IMAGES = 'xs = "List[Image[1, 6, 6]]"'
NUMBERS = scope(xs="List[Real]")
SUM, RECURRENT = "fold(add(linear), zeros, xs)", "fold(linear, zeros, xs)"


@pytest.fixture
def task(tmp_path):
    def load(inputs, rest=""):
        return houdini.load_task(write_task(tmp_path, "", data="", inputs=inputs, rest=rest))

    return load


def texts(programs, count=None):
    return [show(node.term) for node in islice(programs, count)]


def test_each_set_of_inputs_has_a_queue_of_its_own_smallest_programs(task):
    space = space_of(task('a = "Real"\nb = "Real"'), [frozenset("a"), frozenset("b")])
    assert [texts(queue.programs, 2) for queue in Queues(space).all()] == [
        ["linear(filter({a}, columns))", "mlp(filter({a}, columns))"],
        ["linear(filter({b}, columns))", "mlp(filter({b}, columns))"],
        ["linear(columns)", "mlp(columns)"],
    ]


def test_a_list_of_images_has_a_queue_for_each_output_of_a_cnn(task):
    queues = Queues(space_of(task(IMAGES))).all()
    prefixes = ["map(cnn[Real], xs)", "map(cnn, xs)", "map(cnn[Bool], xs)"]
    for queue, prefix in zip(queues, prefixes, strict=True):
        assert queue.trains_images
        assert all(prefix in text for text in texts(queue.programs, 5))


def test_programs_that_train_a_cnn_get_their_quota_and_no_more(task):
    loaded = task(f'{IMAGES}\nage = "Real"', "[search]\nimage_programs = 2")
    programs, _ = propose(space_of(loaded, [frozenset({"age"})]), 10)
    assert list(map(trains_images, programs)) == [False] * 8 + [True] * 2


def test_prefixes_share_the_budget_by_their_weights(task):
    loaded = task(IMAGES, "[search]\nimage_programs = 1")
    signature, role = "Image[1, 6, 6] -> Real", Role.TRAINED_MODULE
    modules = {name: Primitive(name, signature, "", role=role) for name in ("@strong", "@weak")}
    within, registry = scope("List[Real]", xs="List[Image[1, 6, 6]]"), PRIMITIVES | modules
    prefixes = [
        Prefix(check(f"map({name}, xs)", within, registry), weight)
        for name, weight in (("@strong", 1), ("@weak", 0.25))
    ]
    programs, _ = propose(space_of(loaded, library=LibraryComponents(modules, prefixes)), 21)
    assert [sum(name in text for text in texts(programs)) for name in modules] == [16, 4]


def test_a_list_is_joined_to_columns_by_the_summaries_that_primitives_declare():
    def summaries(registry):
        builder = PrefixBuilder(scope(columns=["age"], xs="List[Real]"), registry)
        return texts(builder.summaries(builder.inputs()[0]))

    assert summaries(PRIMITIVES) == ["fold(add(mlp), zeros, xs)", "pool(xs)"]
    attend = replace(PRIMITIVES["pool"], name="attend", cost=0.1, summaries={"List": "attend(x)"})
    assert summaries(PRIMITIVES | {"attend": attend})[0] == "attend(xs)"


def test_the_search_finds_an_image_encoder_by_its_role_and_not_its_name(task, monkeypatch):
    monkeypatch.setitem(PRIMITIVES, "vit", replace(PRIMITIVES["cnn"], name="vit"))
    programs, _ = propose(space_of(task(IMAGES, "[search]\nimage_programs = 6")), 6)
    assert [sum(f"map({n}" in text for text in texts(programs)) for n in ("cnn", "vit")] == [3, 3]


@pytest.mark.parametrize(
    ("program", "combinators"),
    [
        ("mlp(linear(xs))", set()),
        ("fold(add(compose(mlp, cnn)), zeros, map(@digit, xs))", {"fold", "add"}),
        ("@count(conv(pool, filter(hard(linear), xs)))", {"conv", "pool", "filter", "hard"}),
    ],
)
def test_a_programs_combinators_leave_out_its_networks_and_modules(program, combinators):
    assert combinators_in(parse(program), PRIMITIVES) == combinators


def in_order(programs, patterns=()):
    return texts(by_priority([check(p, NUMBERS) for p in programs], PRIMITIVES, patterns))


def test_a_sum_comes_before_a_recurrence():
    assert in_order([RECURRENT, SUM]) == [SUM, RECURRENT]


def test_combinators_that_were_just_tried_wait_for_others():
    second_sum = "fold(add(mlp), zeros, xs)"
    assert in_order([second_sum, RECURRENT]) == [second_sum, RECURRENT]
    assert in_order([SUM, second_sum, RECURRENT]) == [SUM, RECURRENT, second_sum]


def test_a_pattern_from_the_library_moves_up():
    programs = ["pool(xs)", "fold(add(mlp), zeros, xs)"]
    assert in_order(programs) == programs[::-1]
    assert in_order(programs, {frozenset({"pool"})}) == programs
