"""The built-in primitives, one record each."""

from dataclasses import replace

from houdini.errors import listing
from houdini.language import symmetry, types
from houdini.language.lists.terms import bound
from houdini.language.operators import OPERATORS, is_condition
from houdini.language.registry import Node, Primitive, Registry, Requirement, Role
from houdini.language.scope import Scope
from houdini.language.terms import Call, LanguageError, Number, Selection, Term
from houdini.language.types import Type

MAX_REPEATS = 1000
_SINGLE_VALUES = (types.REAL, types.NUMBER, types.BOOL, types.SURVIVAL)


def _is_item(type_: Type) -> bool:
    return types.is_output(type_) or types.is_a(type_, "Image", types.RECORD)


def _is_poolable(type_: Type) -> bool:
    return types.is_output(type_) or types.is_a(type_, types.RECORD)


def _is_cnn(type_: Type) -> bool:
    assert types.is_a(type_, types.FUNCTION)
    image, result = type_.args
    return result == types.VARIABLES if types.is_a(image, "Visible") else types.is_output(result)


def _is_repeatable(type_: Type) -> bool:
    return types.is_output(type_) or types.has_items(type_)


def _is_operand(type_: Type) -> bool:
    return type_ in (types.VARIABLES, types.HIDDEN, *_SINGLE_VALUES)


_VECTOR = Requirement("a", types.is_vector, "variables, a number, a class or a tensor")
_OUTPUT = Requirement("b", types.is_output, "a number, a class or a tensor")
_HAS_ITEMS = Requirement("c[a]", types.has_items, "a list, a bag or a graph")
_ITEM = Requirement("a", _is_item, "items that are numbers, classes, tensors or images")
_NEIGHBOURS = Requirement(
    "c[a]",
    lambda c: types.has_items(c) and not types.is_bag(c),
    "a list or a graph, whose items have neighbours",
)
_POOLED = Requirement(
    "b", lambda b: types.is_additive(b) or b == types.BOOL, "a number, a chance or a tensor"
)
_OPERAND = f"variables, one number or a Tensor[{types.HIDDEN_WIDTH}]"


def _apply(function: Term, argument: Term, composition: Call) -> Call:
    if not isinstance(function, Call):
        reason = "expected a named function here. To leave f open, write ?, not compose(?, g)(x)."
        raise LanguageError(reason, function.span)
    return replace(function, args=(*function.args, argument), span=composition.span)


def _unfold_compose(call: Call) -> Term:
    outer, inner, argument = call.args
    applied = _apply(outer, _apply(inner, argument, call), call)
    return applied if call.result is None else replace(applied, result=call.result)


def _unfold_branch(call: Call) -> Term | None:
    pred, subject, then, otherwise = call.args
    if not is_condition(pred):
        return None
    condition = bound(pred, subject)
    return replace(call, name="if", args=(condition, then, otherwise))


def _compose_junction(node: Node) -> tuple[Node, Node]:
    outer, inner = node.children
    return outer, inner.children[0] if inner.name == "compose" else inner


def _filter_reads(children: tuple[Node, ...]) -> frozenset[str]:
    if len(children) == 1:
        return frozenset()
    pred, subject = children
    return pred.term.names if isinstance(pred.term, Selection) else subject.reads


def _filter_error(node: Node, scope: Scope) -> str | None:
    if len(node.children) == 2 and (absent := node.reads - node.children[1].reads):
        return (
            f"expected a selection from {listing(sorted(node.children[1].reads))}, "
            f"found {listing(sorted(absent))}."
        )
    if node.result == types.VARIABLES and isinstance(node.children[0].term, Selection):
        joined = (c for n in node if n.name == "concat" for c in n.children)
        if any(operand.type in _SINGLE_VALUES for operand in joined):
            return "expected variables, found a computed number among them. Filter before concat."
    return None


def _concat_error(node: Node, scope: Scope) -> str | None:
    left, right = node.children
    if shared := left.reads & right.reads:
        return f"expected different variables on each side, found {listing(sorted(shared))} twice."
    for side in node.children:
        if not side.reads:
            return "expected something that varies on each side, found a constant."
        if side.type == types.HIDDEN and not (
            len(side.reads) == 1 and side.reads <= scope.structured
        ):
            return (
                "expected variables, or the features of one list or graph, found a tensor "
                f"computed from {listing(sorted(side.reads))}. Apply the network after concat."
            )
    return None


def _fold_error(node: Node, scope: Scope) -> str | None:
    if types.is_bag(node.argument) and node.children[0].name != "add":
        return "expected add(f) as its step, since the items of a bag have no order."
    return None


def _repeat_error(node: Node, scope: Scope) -> str | None:
    count = node.children[0].term
    if isinstance(count, Number) and not 1 <= count.value <= MAX_REPEATS:
        return f"expected 1 to {MAX_REPEATS} repeats, found {count.value}."
    if (total := _total_repeats(node)) > MAX_REPEATS:
        return f"expected at most {MAX_REPEATS} repeats in all, found {total:,} within each other."
    return None


def _total_repeats(node: Node) -> int:
    """How many times the most repeated part of the node runs."""
    if node.name == "repeat" and isinstance(count := node.children[0].term, Number):
        return int(count.value) * _total_repeats(node.children[1])
    return max(map(_total_repeats, node.children), default=1)


_BUILT_IN = (
    Primitive(
        "linear",
        "a -> b",
        "houdini.library.modules.networks:linear",
        (_VECTOR, _OUTPUT),
        (symmetry.linear_before, symmetry.linear_after),
        cost=0.7,
        role=Role.DENSE,
        summaries={"Tensor": "linear(x)"},
        is_affine=True,
    ),
    Primitive(
        "mlp",
        "a -> b",
        "houdini.library.modules.networks:mlp",
        (_VECTOR, _OUTPUT),
        (symmetry.linear_before,),
        role=Role.DENSE,
    ),
    Primitive(
        "spline",
        "Variables -> b",
        "houdini.library.modules.networks:spline",
        (_OUTPUT,),
        cost=1.2,
        fewest_rows=5000,
    ),
    Primitive(
        "cnn",
        "a -> b",
        "houdini.library.modules.networks:cnn",
        (
            Requirement("a", lambda a: types.is_a(a, "Image", "Visible"), "an image"),
            Requirement("a -> b", _is_cnn, "a task's image to become Variables"),
        ),
        role=Role.IMAGE_ENCODER,
    ),
    Primitive(
        "pool",
        "List[a] -> b",
        "houdini.library.modules.networks:Pool",
        (Requirement("a", _is_poolable, "items that are numbers, classes or tensors"), _OUTPUT),
        role=Role.AGGREGATOR,
        summaries={"List": "pool(x)"},
    ),
    Primitive(
        "concat",
        "a -> b -> Variables",
        "houdini.library.modules.combinators:Concat",
        (Requirement("a", _is_operand, _OPERAND), Requirement("b", _is_operand, _OPERAND)),
        (symmetry.ordered_concat, symmetry.filters_outside, symmetry.wide_features),
        usage_error=_concat_error,
        cost=0.0,
    ),
    Primitive("softmax", "Pred[Variable]", "houdini.library.modules.predicates:Gate"),
    Primitive(
        "soft",
        "(a -> Real) -> Pred[a]",
        "houdini.library.modules.predicates:Soft",
        summaries={"Bag": "mean_pool(mlp, filter(soft(mlp), x))"},
    ),
    Primitive("hard", "(a -> Bool) -> Pred[a]", "houdini.library.modules.predicates:Hard"),
    Primitive(
        "filter",
        "Pred[a] -> c[a] -> c[a]",
        "houdini.library.modules.predicates:filter_",
        rules=(symmetry.one_selection, symmetry.one_gate, symmetry.ordered_filters),
        reads=_filter_reads,
        usage_error=_filter_error,
        cost=0.5,
        role=Role.FILTER,
    ),
    Primitive(
        "branch",
        "Pred[a] -> a -> b -> b -> b",
        "houdini.library.modules.predicates:Branch",
        (_OUTPUT,),
        (symmetry.plain_branch,),
        unfold=_unfold_branch,
    ),
    Primitive(
        "map",
        "(a -> b) -> c[a] -> c[b]",
        "houdini.library.modules.combinators:Map",
        (_HAS_ITEMS, _ITEM, _OUTPUT),
        (symmetry.fused_map,),
        cost=0.1,
        role=Role.MAP,
    ),
    Primitive(
        "fold",
        "((b, a) -> b) -> Initial[b] -> c[a] -> b",
        "houdini.library.modules.combinators:FoldItems",
        (_HAS_ITEMS, _ITEM, _OUTPUT),
        (symmetry.fused_sum,),
        usage_error=_fold_error,
        counts_items=True,
        cost=0.3,
        role=Role.AGGREGATOR,
        summaries=dict.fromkeys(("List", "Graph"), "fold(add(mlp), zeros, x)"),
    ),
    *(
        Primitive(
            name,
            "(a -> b) -> Bag[a] -> b",
            f"houdini.library.modules.combinators:{module}",
            (_ITEM, _POOLED),
            (symmetry.fused_map,),
            cost=0.3,
            role=Role.AGGREGATOR,
            summaries={"Bag": f"{name}(mlp, x)"},
        )
        for name, module in (("mean_pool", "MeanPool"), ("max_pool", "MaxPool"))
    ),
    Primitive(
        "add",
        "(a -> b) -> (b, a) -> b",
        "houdini.library.modules.combinators:Add",
        (Requirement("b", types.is_additive, "a number or a tensor"),),
        cost=-0.4,  # a bonus: sums generalise to longer lists, which validation cannot show
    ),
    Primitive("zeros", "Initial[b]", "houdini.library.modules.combinators:Zeros", cost=0.0),
    Primitive(
        "conv",
        "(List[a] -> b) -> c[a] -> c[b]",
        "houdini.library.modules.combinators:Conv",
        (_NEIGHBOURS, _ITEM, _OUTPUT),
        cost=0.3,
        role=Role.AGGREGATOR,
        summaries={"Graph": "fold(add(mlp), zeros, conv(pool, x))"},
    ),
    Primitive(
        "repeat",
        "Count -> (a -> a) -> a -> a",
        "houdini.library.modules.combinators:Repeat",
        (Requirement("a", _is_repeatable, "a number, a class, a tensor, a list or a graph"),),
        (symmetry.plain_repeat,),
        usage_error=_repeat_error,
        cost=0.1,
    ),
    Primitive(
        "compose",
        "(b -> c) -> (a -> b) -> a -> c",
        "houdini.library.modules.combinators:Compose",
        rules=(symmetry.compose_nests_right,),
        junction=_compose_junction,
        unfold=_unfold_compose,
        cost=0.4,
        role=Role.COMPOSITION,
    ),
)

NETWORK_PRIMITIVES = tuple(primitive.name for primitive in _BUILT_IN)
"""As a task's `primitives`, these give a search without formulas."""
BUILT_IN: Registry = {primitive.name: primitive for primitive in _BUILT_IN} | OPERATORS
# The built-in primitives and those that users register, which may take an operator's name.
PRIMITIVES = dict(BUILT_IN)


def users_primitives() -> Registry:
    """The primitives that users have registered."""
    return {name: p for name, p in PRIMITIVES.items() if not isinstance(p.module, str)}


def built_in(name: str) -> Primitive:
    return BUILT_IN[name]
