"""The shortcuts that a run found in its images, and what became of them."""

from collections.abc import Iterator

from rich.console import RenderableType

from houdini.causal.shortcuts.records import Attempt, ImageCheck, Shortcut, SiteRelation
from houdini.errors import listing
from houdini.report.text import add_row, figure, new_table, p_value, paragraph
from houdini.runs.result import Result

_MOST_SITES = 6
_NAMES = {"v-rex": "V-REx", "irm": "IRM", "group-dro": "GroupDRO"}
_UNSEEN = "One that goes with the outcome alike in all these environments would pass unseen."


def describe_shortcuts(result: Result) -> Iterator[RenderableType]:
    """For each image without labels, the finding in a few sentences."""
    for check in result.images:
        for shortcut in check.shortcuts:
            yield paragraph(_found(check, shortcut), "yellow")
        yield from _outcome(check, result)
        marks = {shortcut.variable for shortcut in check.shortcuts}
        if plain := next((p for p in result.programs[1:] if marks & {*p.reads}), None):
            yield paragraph(f"Program {plain.rank} is the plain model, which keeps the shortcut.")
        if check.relying and 1 not in check.relying:
            ranks = listing(map(str, check.relying))
            yield paragraph(f"These programs rank lower for relying on a shortcut: {ranks}.", "dim")
        if check.shows_site:
            yield paragraph(
                f"Warning: '{check.image}' gives away the environment, and the outcome differs "
                "between environments. The network may have learnt how each site's images look, "
                "and these sites cannot tell that from a cause.",
                "bold yellow",
            )


def describe_shortcut_tests(result: Result) -> Iterator[RenderableType]:
    """The shortcuts by environment, and the encoders that were tried."""
    shortcuts = [shortcut for check in result.images for shortcut in check.shortcuts]
    if shortcuts:
        numbers = ("Validation rows", "Correlation with the outcome", "Agreement")
        table = new_table("Shortcut", "Environment", *numbers, right=numbers, name="shortcuts")
        for shortcut, site in ((s, site) for s in shortcuts for site in s.sites):
            agreement = "–" if site.agreement is None else f"{site.agreement:.1%}"
            cells = f"{site.rows:,}", figure(site.correlation), agreement
            add_row(table, shortcut.variable, site.environment, *cells)
        yield table
    if attempts := [(check.image, a) for check in result.images for a in check.attempts]:
        headers = ("Image", "Encoder", "Predicts", "Slopes alike, p")
        table = new_table(*headers, right=headers[-1:], name="encoders")
        for image, attempt in attempts:
            p = "–" if attempt.p_value is None else p_value(attempt.p_value)
            mark, style = (" ◀", "bold") if attempt.chosen else ("", "")
            cells = _method(attempt) + mark, "yes" if attempt.predicts else "no", p
            add_row(table, image, *cells, style=style)
        yield table
        yield paragraph("◀ the encoder in use. The tests are on validation rows.", "dim")


def _found(check: ImageCheck, shortcut: Shortcut) -> str:
    sites = [site for site in shortcut.sites if site.correlation is not None]
    sites.sort(key=lambda site: site.correlation or 0)
    shown = sites if len(sites) <= _MOST_SITES else [sites[0], sites[-1]]
    measure = "agreement" if shortcut.sites[0].agreement is not None else "correlation"
    return (
        f"A shortcut was found in '{check.image}', and named {shortcut.variable}. Its {measure} "
        f"with the outcome differs between environments (p {_equals(shortcut.p_value)}): "
        f"{'; '.join(map(_at_site, shown))}."
    )


def _outcome(check: ImageCheck, result: Result) -> Iterator[RenderableType]:
    image, chosen = check.image, check.chosen
    unsought = f"No shortcut was sought in '{image}': {check.reason}"
    if check.finding == "not_sought":
        yield paragraph(unsought, "dim")
    elif check.finding == "none" and chosen and chosen.p_value is None:
        yield paragraph(f"The validation rows are too few to reveal a shortcut in '{image}'.")
    elif check.finding == "none":
        yield paragraph(f"No shortcut was found in '{image}'. {_UNSEEN}")
    elif check.finding == "removed" and chosen:
        if not check.shortcuts:
            yield paragraph(f"What the plain network reads in '{image}' fails the test of slopes.")
        yield paragraph(
            f"{_method(chosen)} gave {listing(check.features)}, with slopes that pass the test. "
            f"{_cost(check, result)}Passing is not proof that no shortcut is left."
        )
    else:
        yield paragraph(
            f"Warning: the top program may mislead at a new site. How '{image}' predicts the "
            "outcome differs between environments, and that could not be removed. Either it holds "
            "a shortcut, or the sites record the outcome differently.",
            "bold yellow",
        )
        if check.reason:
            yield paragraph(unsought, "dim")


def _cost(check: ImageCheck, result: Result) -> str:
    metric, plain = next(iter(check.plain_metrics.items()))
    return (
        f"At these sites the validation {metric} is {figure(plain)} with the shortcut, and "
        f"{figure(result.programs[0].metrics[metric].validation)} without it. "
    )


def _method(attempt: Attempt) -> str:
    name = _NAMES.get(attempt.objective, attempt.objective)
    if attempt.objective in ("epsilon-icp", "erm"):
        return "Erasure" if attempt.erased else "Plain training"
    return f"{name} with erasure" if attempt.erased else name


def _at_site(site: SiteRelation) -> str:
    value = f"{site.correlation:.2f}" if site.agreement is None else f"{site.agreement:.0%}"
    return f"{value} in {site.environment}"


def _equals(p: float) -> str:
    return text if (text := p_value(p)).startswith("<") else f"= {text}"
