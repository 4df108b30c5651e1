"""From the programs that the search kept to the finalists, written out where possible."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from houdini.language.registry import Registry
from houdini.synthesis.evaluation.ranking import Kind
from houdini.synthesis.formula_search.writing import written_out
from houdini.synthesis.scheduling.candidates import Candidate, Finalist, SearchResult
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.adapters import AdaptedModule


def finalists_of(
    search: SearchResult,
    data: TrainingData,
    registry: Registry,
    modules: Mapping[str, AdaptedModule],
) -> list[Finalist]:
    """The finalists, not yet ranked. One that can be written out gets the score of its text."""
    every_row = np.arange(len(data.inputs))

    def finalist(candidate: Candidate) -> Finalist:
        assert candidate.score
        score = candidate.score
        predictions = data.predict(candidate.population(data.layout), every_row)
        formula = written_out(candidate, predictions, data, registry, modules)
        if formula and formula.term != candidate.program.term:
            predictions = data.predict(Candidate(formula, 1).population(data.layout), every_row)
            written = search.evaluator.score(formula, data.defined(predictions), 0)
            kind = Kind.REGRESSION if score.kind == Kind.REGRESSION else Kind.FORMULA
            score = replace(
                score,
                loss=written.loss,
                fid=written.fid,
                size=written.size,
                n_parameters=0,
                nats=written.nats,
                kind=kind,
            )
        undefined = int((~torch.isfinite(predictions)).any(dim=-1).any(dim=0).sum())
        return Finalist(
            candidate, score, data.defined(predictions), formula, undefined, candidate.is_shrunk
        )

    return [finalist(candidate) for candidate in search.finalists if candidate.score]
