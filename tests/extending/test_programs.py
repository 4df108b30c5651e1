"""Parsing, checking and compiling without a task."""

import subprocess
import sys

import pytest
import torch
from torch import nn

import houdini

INPUTS = {
    "age": "Real",
    "region": ["south", "north", "east"],
    "smoker": "Bool",
    "xs": "List[Real]",
    "net": "Graph[Category[3]]",
    "grid": "Tensor[2, 3]",
    "image": "Image[1, 6, 6]",
}
MASK = torch.tensor([[True, True, False], [True, True, True]])
BATCH = {
    "age": torch.tensor([30.5, 60.0]),
    "region": torch.tensor([1, 0]),
    "smoker": torch.tensor([False, True]),
    "xs": torch.tensor([[1.0, 2, 99], [3, 4, 5]]),
    "xs.mask": MASK,
    "net": torch.tensor([[0, 2, 0], [1, 1, 2]]),
    "net.mask": MASK,
    "net.neighbours": torch.tensor([[[1], [0], [-1]]] * 2),
    "grid": torch.arange(12.0).view(2, 2, 3),
    "image": torch.arange(72, dtype=torch.uint8).view(2, 1, 6, 6),
}


def test_parsing_and_checking_need_no_torch():
    code = (
        f"import houdini, sys; term = houdini.parse('2*age+pool(xs)'); "
        f"print(houdini.type_check(term, {INPUTS}), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8")
    assert printed == "2 * age + pool(xs) False\n"


def test_a_formula_computes_in_the_given_units_and_levels():
    program = "2 * age + 10 * (region = north) + smoker + sum(xs)"
    assert houdini.compile_program(program, INPUTS)(BATCH).tolist() == [[74], [133]]
    chances = houdini.compile_program("{b: age / 30}", INPUTS, ["b", "a"])(BATCH)
    assert chances[:, 0].tolist() == pytest.approx((BATCH["age"] / 30).sigmoid().tolist())


@pytest.mark.parametrize(
    ("program", "outcome", "width"),
    [
        ("const * log(age) + mlp(region)", "Real", 1),
        ("mlp(concat(cnn(image), columns))", "Bool", 2),
        ("fold(add(mlp), zeros, conv(pool, net))", "Real", 1),
        ("linear(grid)", "Survival", 1),
        ("ordinal(age / 50, const, 2 * const)", {"type": "Ordinal", "levels": [1, 2, 3]}, 3),
    ],
)
def test_a_compiled_program_is_seeded_and_all_its_weights_train(program, outcome, width):
    model, same, other = (
        houdini.compile_program(program, INPUTS, outcome, seed=seed) for seed in (0, 0, 1)
    )
    assert model(BATCH).shape == (2, width)
    assert torch.equal(model(BATCH), same(BATCH))
    assert torch.equal(model(BATCH), other(BATCH)) == program.startswith("ordinal")
    model(BATCH).square().sum().backward()
    assert all(weight.grad.any() for weight in model.parameters())
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    other.load_state_dict(model.state_dict())
    assert torch.equal(model(BATCH), other(BATCH))


def test_weights_and_running_statistics_are_those_of_an_ordinary_module():
    def build():
        return nn.Sequential(nn.Flatten(), nn.BatchNorm1d(6), nn.Linear(6, 1))

    houdini.register_primitive("own", "Tensor[2, 3] -> Real", build)
    model = houdini.compile_program("own(grid)", INPUTS)
    assert [w.shape for w in model.parameters()] == [w.shape for w in build().parameters()]
    before = model.eval()(BATCH)
    model.train()(BATCH)
    assert not torch.equal(model.eval()(BATCH), before)


def test_a_list_outcome_has_a_prediction_for_each_item():
    model = houdini.compile_program("map(mlp, xs)", {"xs": "List[Real]"}, "List[Bool]")
    assert model(BATCH).shape == (2, 3, 2)


@pytest.mark.parametrize(
    ("program", "inputs", "words"),
    [
        ("2 * agee", INPUTS, "column 5.*Did you mean 'age'"),
        ("region = west", INPUTS, "found 'west'"),
        ("@digit(image)", INPUTS, "@digit is a library's module"),
        ("x", {"x": "real"}, r"type_check: \[inputs\] x.*Did you mean 'Real'"),
        ("x", {"x": "Category"}, "x: it needs two levels or more"),
        ("x", {"x": {"type": "Category[3]", "levels": ["a", "b"]}}, "has 2 levels"),
        ("x", ["x"], "Give a type for each name"),
    ],
)
def test_a_bad_program_or_type_is_told_its_remedy(program, inputs, words):
    with pytest.raises(houdini.HoudiniError, match=words):
        houdini.type_check(program, inputs)


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"age": BATCH["age"][:, None]}, r"shape \[2, 1\].*Give a tensor of shape \[rows\]"),
        ({"xs": BATCH["xs"][:1]}, r"has shape \[1, 3\], rows = 2"),
        ({"xs.mask": None}, r"inputs\['xs.mask'\] is missing"),
        ({"image": BATCH["image"] / 255}, "as uint8"),
    ],
)
def test_a_tensor_that_would_be_misread_is_refused(changed, words):
    with pytest.raises(houdini.HoudiniError, match=words):
        houdini.compile_program("age + sum(xs) + cnn(image)", INPUTS)(BATCH | changed)
