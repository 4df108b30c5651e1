"""Symmetry-breaking rules, which keep one program of each set of equivalent ones.

Each rule matches a term only if another, which the search keeps, can compute the same functions.
"""

from collections.abc import Callable

from houdini.language import types
from houdini.language.registry import Node, Role, Rule, RuleContext
from houdini.language.syntax.printer import show
from houdini.language.terms import Number, Selection


def _rule(
    needs: str | None = None, keeps_head: bool = False
) -> Callable[[Callable[[RuleContext], bool]], Rule]:
    return lambda matches: Rule(matches.__name__.replace("_", "-"), matches, needs, keeps_head)


def _is_selection(node: Node) -> bool:
    return node.name == "filter" and isinstance(node.children[0].term, Selection)


def _is_hard_filter(node: Node) -> bool:
    return node.name == "filter" and node.children[0].name == "hard"


def _operands(node: Node) -> list[Node]:
    if node.name != "concat":
        return [node]
    return [operand for child in node.children for operand in _operands(child)]


def _is_redundant_linear(node: Node, between: types.Type) -> bool:
    """Whether it is a linear map that merges into the dense layer across `between`."""
    if node.name != "linear" or not types.is_additive(between):
        return False
    return between == types.HIDDEN or node.argument == node.result


@_rule(keeps_head=True)
def linear_before(context: RuleContext) -> bool:
    """`mlp(linear(x))` is `mlp(x)`."""
    return context.source is not None and _is_redundant_linear(
        context.source, context.source.result
    )


@_rule()
def linear_after(context: RuleContext) -> bool:
    """`linear(mlp(x))` is `mlp(x)`."""
    producer = context.source and context.source.primitive
    # A network that can return any type ends in a dense layer.
    if not (context.source and producer and producer.is_network and producer.chooses_result):
        return False
    return _is_redundant_linear(context.node, context.source.result)


@_rule(keeps_head=True)
def compose_nests_right(context: RuleContext) -> bool:
    """`compose(compose(f, g), h)` is `compose(f, compose(g, h))`."""
    return context.node.children[0].name == "compose"


@_rule(needs="compose", keeps_head=True)
def fused_map(context: RuleContext) -> bool:
    """`map(f, map(g, x))` is `map(compose(f, g), x)`."""
    return context.source is not None and context.source.name == "map"


@_rule(needs="compose", keeps_head=True)
def fused_sum(context: RuleContext) -> bool:
    """`fold(add(f), z, map(g, x))` is `fold(add(compose(f, g)), z, x)`."""
    return context.node.children[0].name == "add" and fused_map.matches(context)


@_rule()
def plain_repeat(context: RuleContext) -> bool:
    """On single values a repeat is a stack with tied weights. Nested repeats commute."""
    count, body = context.node.children[:2]
    if not types.has_items(context.node.result):
        return True
    if body.name == "repeat":
        outer, inner = count.term, body.children[0].term
        return isinstance(outer, Number) and isinstance(inner, Number) and outer.value > inner.value
    return body.name == "map" or _is_hard_filter(body)


@_rule()
def one_selection(context: RuleContext) -> bool:
    """A selection comes before any gate, drops something, and keeps a part of each operand."""
    node, source = context.node, context.source
    if source is None or not _is_selection(node):
        return False
    if source.name == "filter" or node.reads == source.reads:
        return True
    return any(not operand.reads & node.reads for operand in _operands(source))


@_rule()
def one_gate(context: RuleContext) -> bool:
    """Two gates in a row equal one gate, and a gate on a single variable does nothing."""
    if context.source is None or context.node.children[0].name != "softmax":
        return False
    gated = context.source.name == "filter" and context.source.children[0].name == "softmax"
    return gated or len(context.source.reads) == 1


@_rule(keeps_head=True)
def ordered_filters(context: RuleContext) -> bool:
    """Hard filters commute."""
    if context.source is None or not (
        _is_hard_filter(context.node) and _is_hard_filter(context.source)
    ):
        return False
    return show(context.node.children[0].term) > show(context.source.children[0].term)


@_rule(keeps_head=True)
def ordered_concat(context: RuleContext) -> bool:
    """Operands come in the task's order, and nest to the right."""
    left, right = context.node.children
    if left.name == "concat":
        return True
    position = context.scope.variables.index
    return min(map(position, left.reads)) > min(map(position, right.reads))


@_rule()
def filters_outside(context: RuleContext) -> bool:
    """A filter goes around a `concat`, and not on one of its operands."""
    return any(operand.name == "filter" for operand in context.node.children)


@_rule(keeps_head=True)
def wide_features(context: RuleContext) -> bool:
    """A tensor of features can hold whatever one number can."""
    wide = (types.VARIABLES, types.HIDDEN)
    return any(
        c.type not in wide and c.role is not Role.TRAINED_MODULE for c in context.node.children
    )


@_rule(keeps_head=True)
def plain_branch(context: RuleContext) -> bool:
    """A predicate can learn its negation, and a `compose` in it can move into its subject."""
    pred, _, then, otherwise = context.node.children
    if pred.children and pred.children[0].name == "compose":
        return True
    if then.primitive is None and then.term == otherwise.term:
        return True
    return show(then.term) > show(otherwise.term)


@_rule()
def folded_constants(context: RuleContext) -> bool:
    """`log(const)` and `const + const` are `const`."""
    return not context.node.reads


@_rule(keeps_head=True)
def ordered_operands(context: RuleContext) -> bool:
    """The operands of a sum, a product, `and` and `or` commute."""
    keys = [(bool(child.reads), show(child.term)) for child in context.node.children]
    return keys != sorted(keys)
