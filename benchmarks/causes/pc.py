"""PC beside causal-learn's: speed on 50 inputs, and accuracy on the data of Sachs et al.

python benchmarks pc [SACHS_FOLDER]
"""

import argparse
import re
import sys
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.PC import pc
from threadpoolctl import threadpool_limits

import houdini
from simulations import problems

LEAST_RATIO = 20


def reference(table: pd.DataFrame) -> nx.DiGraph:
    """causal-learn's stable PC with Fisher's z. An edge without one direction runs both ways."""
    marks = pc(table.to_numpy(), 0.05, "fisherz", stable=True, show_progress=False).G.graph
    runs = (marks != 0) & ~((marks == 1) & (marks.T == -1))
    return nx.from_pandas_adjacency(pd.DataFrame(runs, table.columns, table.columns), nx.DiGraph)


def skeleton(graph: nx.DiGraph) -> set[frozenset[str]]:
    return set(map(frozenset, graph.edges))


def speed() -> bool:
    table = problems.make("wide", 0).table
    table = table.drop(columns=[name for name in table if not name.startswith("x")]).iloc[:, :50]
    houdini.learn_graph(table.iloc[:, :3])  # so that imports are timed on neither side
    start = time.process_time()
    ours = houdini.learn_graph(table, test="fisher-z")
    middle = time.process_time()
    theirs = reference(table)
    seconds, is_same = (
        (middle - start, time.process_time() - middle),
        skeleton(ours) == skeleton(theirs),
    )
    print(
        f"{table.shape[1]} inputs: {seconds[0]:.1f} s against {seconds[1]:.0f} s, "
        f"{seconds[1] / seconds[0]:.0f} times; {len(skeleton(ours))} edges, the same: {is_same}"
    )
    return is_same and seconds[1] / seconds[0] >= LEAST_RATIO


def sachs(folder: Path) -> None:
    table = np.log(pd.read_csv(folder / "sachs.csv").drop(columns="condition"))
    text = (folder / "ground_truth_graph.txt").read_text(encoding="utf-8")
    truth = nx.DiGraph(re.findall(r"(\w+) --> (\w+)", text))
    graphs = {"causal-learn": reference(table)}
    graphs |= {test: houdini.learn_graph(table, test=test) for test in ("fisher-z", "mixed", "i2")}
    for name, graph in graphs.items():
        arrows = {edge for edge in graph.edges if edge[::-1] not in graph.edges}
        scores = [
            f"{kind} {len(found)}: precision {len(found & true) / max(len(found), 1):.2f}, "
            f"recall {len(found & true) / len(true):.2f}"
            for kind, found, true in (
                ("edges", skeleton(graph), skeleton(truth)),
                ("arrows", arrows, set(truth.edges)),
            )
        ]
        print(f"{name}: {'; '.join(scores)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sachs", type=Path, nargs="?")
    folder = parser.parse_args().sachs
    with threadpool_limits(1):
        if folder:
            sachs(folder)
        sys.exit(None if speed() else "short of target")


if __name__ == "__main__":
    main()
