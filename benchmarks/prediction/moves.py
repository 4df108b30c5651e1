"""What each move of the formula search gains: the search is run with it and without it.

python benchmarks moves [MOVE...] [--first-seed S]

The problems are the laws, and mechanisms with seeds that nothing was tuned on. A search counts as
worse or better if the description length of its best formula differs by more than 3 nats.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

import houdini
from houdini.formulas.algebra import FILLED, call, free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.structure.best_first import MOVES, best_formulas
from houdini.formulas.structure.features import features_of
from houdini.formulas.structure.growing import Dictionary
from houdini.language.primitives import PRIMITIVES
from houdini.synthesis.formula_search.inputs import SharedAtoms, variable_inputs
from houdini.synthesis.training.data import encode
from houdini.tasks.data.dataset import load_dataset
from simulations.mechanisms import FAMILIES, LAWS, make

STEPS, NOTABLE = 36, 3


def prepared(family: str, seed: int) -> tuple[Problem, Dictionary]:
    drawn = make(family, seed)
    inputs = {n: "Category" if n == "region" else "Real" for n in drawn.wider if n != drawn.effect}
    task = houdini.make_task(drawn.table, inputs, {"y": drawn.outcome})
    data = encode(load_dataset(task, 0))[1]
    (response,) = data.outcome.formula_regressions(data.targets)
    rows, given = data.split.train, variable_inputs(data, PRIMITIVES, list(inputs))
    table = SharedAtoms(data, PRIMITIVES, rows).on(rows)
    levels = {each.term: each.levels for each in given if each.levels}
    problem = Problem(table, response.likelihood(rows), len(inputs), levels)
    return problem, Dictionary(features_of(given, table), problem, lambda term: True)


def score(problem: Problem, dictionary: Dictionary, *off: str) -> float:
    problem = replace(problem, off=frozenset(off))
    return best_formulas(problem, dictionary, [call(FILLED, free(0))], [], STEPS)[0].score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("moves", nargs="*", default=list(MOVES))
    parser.add_argument("--first-seed", type=int, default=300)
    args = parser.parse_args()
    families = [name for name, (_, outcome) in FAMILIES.items() if outcome == "Real"]
    keys = [(family, args.first_seed + n) for family in families for n in range(3)]
    with np.errstate(all="ignore"):
        problems = [prepared(*key) for key in [*keys, *((law, args.first_seed) for law in LAWS)]]
        start = time.process_time()
        usual = np.array([score(*each) for each in problems])
        seconds = time.process_time() - start
        for move in args.moves:
            start = time.process_time()
            changes = [score(*each, move) for each in problems] - usual
            print(
                f"without {move:10} worse on {(changes > NOTABLE).sum()} and better on "
                f"{(changes < -NOTABLE).sum()} of {len(problems)}, "
                f"in {(time.process_time() - start) / seconds:.2f} of the time",
                flush=True,
            )


if __name__ == "__main__":
    main()
