"""Multiple imputation of missing inputs, by chained regressions."""

from dataclasses import replace

import numpy as np

from houdini.causal.study import Study
from houdini.common.columns import Column, Floats
from houdini.regression.basis import Subset

IMPUTATIONS = 10
_FIRST_SWEEPS, _SWEEPS_BETWEEN = 4, 2


def imputations(study: Study, subset: Subset, count: int, seed: int) -> list[Study]:
    """Copies of the study in which the set's variables lack no value, or just the study itself.

    Each variable is drawn given the others, the environment and the outcome. Without the outcome,
    the imputed rows would dilute every effect.
    """
    gaps = [index for index in sorted(subset) if study.variables[index].missing.any()]
    gaps = [index for index in gaps if study.variables[index].known.any()]
    if not gaps:
        return [study]
    rng, variables = np.random.default_rng(seed), list(study.variables)
    for index in gaps:
        variable = variables[index]
        draws = rng.choice(variable.values[variable.known], len(study))
        variables[index] = replace(
            variable, values=np.where(variable.known, variable.values, draws)
        )
    cases, codes = study.outcome.cases(), np.unique(study.environments)
    fixed = [np.ones(len(study)), study.environments == codes[:, None], study.outcome_scores()]
    if cases is not None:  # a residual alone mixes a time's event with its length
        fixed.append(cases > 0)
    blocks = {i: _encoded(variables[i]) for i in sorted(subset) if variables[i].known.any()}
    copies = []
    for sweep in range(_FIRST_SWEEPS + _SWEEPS_BETWEEN * (count - 1) + 1):
        for index in gaps:
            design = np.vstack([*fixed, *(block for i, block in blocks.items() if i != index)])
            variables[index] = _drawn(study.variables[index], design, rng)
            blocks[index] = _encoded(variables[index])
        if sweep >= _FIRST_SWEEPS and (sweep - _FIRST_SWEEPS) % _SWEEPS_BETWEEN == 0:
            copies.append(replace(study, variables=tuple(variables)))
    return copies


def _encoded(variable: Column) -> Floats:
    values = variable.values
    if variable.levels:
        return np.equal.outer(np.arange(len(variable.levels)), values).astype(float)
    return np.array([(values - values.mean()) / (values.std() or 1)])


def _drawn(variable: Column, design: Floats, rng: np.random.Generator) -> Column:
    """The variable with new draws in its gaps, from coefficients that are themselves drawn."""
    known, gaps = design[:, variable.known], design[:, variable.missing]
    observed = variable.values[variable.known]
    targets = _encoded(replace(variable, values=observed))
    root = np.linalg.inv(np.linalg.cholesky(known @ known.T + np.eye(len(design))))
    coefficients = targets @ known.T @ root.T @ root
    residuals = targets - coefficients @ known
    residuals *= np.sqrt(len(observed) / max(len(observed) - len(design), 1))
    errors = residuals.std(axis=1, keepdims=True) * rng.normal(size=coefficients.shape) @ root
    predicted, values = (coefficients + errors) @ gaps, variable.values.copy()
    if variable.levels:
        # A level that was never seen is never drawn, and one that was seen always can be.
        chances = np.maximum(predicted, 0.01) * targets.any(axis=1, keepdims=True)
        draws = np.argmax(chances / rng.exponential(size=chances.shape), axis=0)
        values[variable.missing] = draws
    else:
        scores = predicted[0] + rng.choice(residuals[0], gaps.shape[1])
        values[variable.missing] = observed.mean() + observed.std() * scores
    return replace(variable, values=values)
