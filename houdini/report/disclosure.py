"""A run's records without what points to single patients, for the report that is sent on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any, TypeVar

import tomlkit

from houdini.causal.records import Causes
from houdini.common.files import Record
from houdini.common.privacy import FEWEST_SHOWN
from houdini.runs.diagnostics import Dependence, Diagnostics, Stratum
from houdini.runs.result import LibrarySummary, Result
from houdini.runs.validation.records import Performance, Validation

_Record = TypeVar("_Record", bound=Record)
_Performance = TypeVar("_Performance", bound=Performance)

_UNNAMED = "(withheld)"
_FOLDERS = re.compile(r"(?<![\w.)])(?:[A-Za-z]:|~)?[/\\](?:[^/\\\n:]+[/\\])+")
_FEWEST_PLOTTED = 2 * FEWEST_SHOWN  # so that no quantile or bin is a single patient


@dataclass(frozen=True)
class Disclosure:
    """Knows the environments and levels that too few patients have, and leaves them out."""

    small_sites: frozenset[str]
    rare_levels: dict[str, list[str]]

    @staticmethod
    def of(result: Result, diagnostics: Diagnostics) -> "Disclosure":
        """Older runs did not count patients, so their rows are counted."""
        sizes: dict[str | None, int] = {r.environment: r.rows for r in diagnostics.residuals}
        sizes |= {stratum.environment: stratum.rows for stratum in diagnostics.cohort}
        sizes |= diagnostics.patients.items()
        small = (name for name in result.data.environments if sizes.get(name, 0) < FEWEST_SHOWN)
        rare = {
            name: [level for level, count in summary.counts.items() if 0 < count < FEWEST_SHOWN]
            for stratum in diagnostics.cohort[:1]
            for name, summary in stratum.variables.items()
        }
        return Disclosure(frozenset(small), rare | diagnostics.rare_levels)

    def result(self, result: Result) -> Result:
        data = {"environments": self._names(result.data.environments), "notes": []}
        images = [
            _with(check, shortcuts=[_with(s, sites=self._large(s.sites)) for s in check.shortcuts])
            for check in result.images
        ]
        candidates = [
            _with(candidate, failure=candidate.failure and _without_folders(candidate.failure))
            for candidate in result.search.candidates
        ]
        return _with(
            result,
            task=file_name(result.task),
            data=_with(result.data, **data),
            causes=self._causes(result.causes, result.data.notes),
            performance=self.performance(result.performance),
            images=images,
            search=_with(result.search, candidates=candidates),
            library=result.library and _library(result.library),
        )

    def performance(self, performance: _Performance | None) -> _Performance | None:
        if performance is None or performance.overall.rows < _FEWEST_PLOTTED:
            return None
        sites = {
            name: _with(rows, events=None) if 0 < (rows.events or 0) < FEWEST_SHOWN else rows
            for name, rows in performance.by_environment.items()
            if name not in self.small_sites and rows.rows >= FEWEST_SHOWN
        }
        return _with(performance, by_environment=sites, notes=[])

    def validation(self, validation: Validation | None) -> Validation | None:
        if (shown := self.performance(validation)) is None:
            return None
        return _with(shown, folds=[_with(f, held_out=self._names(f.held_out)) for f in shown.folds])

    def diagnostics(self, diagnostics: Diagnostics) -> Diagnostics:
        provenance = diagnostics.provenance
        return _with(
            diagnostics,
            residuals=[r for r in self._large(diagnostics.residuals) if r.rows >= _FEWEST_PLOTTED],
            effects=list(map(self._dependence, diagnostics.effects)),
            interactions=[
                _with(pair, effect=self._dependence(pair.effect, pair.by))
                for pair in diagnostics.interactions
            ],
            samples=[],
            extremes=[],
            galleries=[],
            cohort=self._strata(diagnostics.cohort),
            provenance=_with(provenance, task_file=self._task_file(provenance.task_file)),
        )

    def _causes(self, causes: Causes, data_notes: list[str]) -> Causes:
        effects = [
            _with(
                effect,
                by_environment=self._large(effect.by_environment),
                by_subgroup=[
                    part
                    for part in effect.by_subgroup
                    if part.level not in self.rare_levels.get(part.variable, ())
                ],
            )
            for effect in causes.effects
            if {effect.level, effect.reference}.isdisjoint(
                self.rare_levels.get(effect.variable, ())
            )
        ]
        nearest = causes.nearest and _with(
            causes.nearest, breaking=self._large(causes.nearest.breaking)
        )
        return _with(
            causes,
            effects=effects,
            nearest=nearest,
            certificates={
                name: _with(certificate, depends_on=self._names(certificate.depends_on))
                for name, certificate in causes.certificates.items()
            },
            withheld={
                name: "The reason is in private.html." if self._names_few(reason) else reason
                for name, reason in causes.withheld.items()
            },
            notes=[n for n in causes.notes if n not in data_notes and not self._names_few(n)],
            unestimated=[note for note in causes.unestimated if not self._names_few(note)],
        )

    def _strata(self, strata: list[Stratum]) -> list[Stratum]:
        """One more is left out beside a few small ones, which would else follow from the totals."""
        shown = self._large(strata[1:])
        if shown and 0 < len(self.small_sites) < FEWEST_SHOWN:
            shown.remove(min(shown, key=lambda stratum: stratum.rows))
        return [*strata[:1], *shown]

    def _dependence(self, effect: Dependence, by: str = "") -> Dependence:
        rare = self.rare_levels.get(effect.variable, ())
        kept = [index for index, level in enumerate(effect.levels) if level not in rare]
        predictions = {
            name: [values[index] for index in kept] if effect.levels else values
            for name, values in effect.predictions.items()
            if name not in self.rare_levels.get(by, ())
        }
        return _with(effect, levels=[effect.levels[i] for i in kept], predictions=predictions)

    def _task_file(self, text: str) -> str:
        hidden = self._hidden_names

        def cleaned(value: Any, key: str = "") -> Any:
            if isinstance(value, dict):
                return {k: cleaned(v, k) for k, v in value.items() if k not in self.small_sites}
            if isinstance(value, list):
                return [cleaned(item, key) for item in value]
            if key in ("table", "path"):
                return _UNNAMED if PureWindowsPath(value).stem in hidden else file_name(value)
            return _UNNAMED if key == "levels" and value in hidden else value

        return tomlkit.dumps(cleaned(tomlkit.loads(text).unwrap()))

    def _large(self, records: Iterable[Any]) -> list[Any]:
        return [record for record in records if record.environment not in self.small_sites]

    def _names(self, sites: Iterable[str]) -> list[str]:
        return [_UNNAMED if site in self.small_sites else site for site in sites]

    @property
    def _hidden_names(self) -> frozenset[str]:
        return self.small_sites.union(*self.rare_levels.values())

    def _names_few(self, text: str) -> bool:
        words = (re.escape(name) for name in self._hidden_names if name and name in text)
        return any(re.search(rf"(?<!\w){word}(?!\w)", text) for word in words)


def file_name(path: str) -> str:
    """The last part of a path, whichever system wrote it."""
    return PureWindowsPath(path).name


def _library(library: LibrarySummary) -> LibrarySummary:
    return _with(
        library,
        path=file_name(library.path) or ".",
        passed_over={name: _without_folders(why) for name, why in library.passed_over.items()},
        warnings=list(map(_without_folders, library.warnings)),
    )


def _without_folders(text: str) -> str:
    return _FOLDERS.sub("", text)


def _with(record: _Record, **changes: object) -> _Record:
    return record.model_copy(update=changes)
