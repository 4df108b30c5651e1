"""MUSK1 and Elephant over five folds, beside mean, maximum and attention pooling in plain torch.

python benchmarks multiple_instance FOLDER [NAME...] [--seed S]

FOLDER holds `musk1.csv` and `elephant.csv`, as the `mil` package ships them: a row for each item,
with its bag's label, its bag and its features. The package's other tables can be named too.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from torch import nn

import houdini

MOST_BEHIND, HIDDEN, STEPS = 0.02, 64, 150
POOLINGS = ("mean", "maximum", "attention")


class Pooling(nn.Module):
    def __init__(self, width: int, how: str) -> None:
        super().__init__()
        self.how, self.last = how, nn.Linear(HIDDEN, 1)
        self.embed = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU())
        self.attend = nn.Sequential(nn.Linear(HIDDEN, 32), nn.Tanh(), nn.Linear(32, 1))

    def forward(self, items: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        hidden = self.embed(items)
        if self.how == "maximum":
            return self.last((hidden * mask).amax(1))[:, 0]
        scores = self.attend(hidden) if self.how == "attention" else torch.zeros(mask.shape)
        return self.last((scores.masked_fill(~mask, -1e9).softmax(1) * hidden).sum(1))[:, 0]


def plain(how: str, old: list[np.ndarray], y: np.ndarray, new: list[np.ndarray]) -> np.ndarray:
    torch.manual_seed(0)
    items = np.vstack(old)

    def padded(bags: list[np.ndarray]) -> tuple[torch.Tensor, torch.Tensor]:
        scaled = [torch.tensor((b - items.mean(0)) / (items.std(0) + 1e-6)).float() for b in bags]
        masks = [torch.ones(len(bag), 1, dtype=torch.bool) for bag in bags]
        return tuple(nn.utils.rnn.pad_sequence(each, batch_first=True) for each in (scaled, masks))

    network, inputs = Pooling(items.shape[1], how), padded(old)
    optimiser = torch.optim.Adam(network.parameters(), 0.003, weight_decay=1e-3)
    for _ in range(STEPS):
        optimiser.zero_grad()
        nn.BCEWithLogitsLoss()(network(*inputs), torch.tensor(y).float()).backward()
        optimiser.step()
    return network(*padded(new)).detach().numpy()


def ours(old: list[np.ndarray], y: np.ndarray, new: list[np.ndarray]) -> np.ndarray:
    inputs = {"bag": f"Bag[Tensor[{old[0].shape[1]}]]"}
    task = houdini.make_task(pd.DataFrame({"bag": old, "y": y}), inputs, {"y": "Bool"})
    with tempfile.TemporaryDirectory() as name:
        run = houdini.run(task, Path(name) / "run", report=False)
        print(" ", run.program().program[:100], flush=True)
        return run.predict(pd.DataFrame({"bag": new})).probability_1.to_numpy()


def bags_of(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    groups = [rows.to_numpy() for _, rows in pd.read_csv(path, header=None).groupby(1)]
    return [rows[:, 2:] for rows in groups], np.array([int(rows[0, 0] > 0) for rows in groups])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["musk1", "elephant"])
    parser.add_argument("--seed", type=int, default=0)
    args, gaps = parser.parse_args(), []
    for name in args.names:
        (bags, y), figures = bags_of(args.folder / f"{name}.csv"), []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=args.seed).split(y, y):
            given = [bags[i] for i in train], y[train], [bags[i] for i in test]
            scores = [ours(*given), *(plain(how, *given) for how in POOLINGS)]
            figures.append([roc_auc_score(y[test], each) for each in scores])
        means = pd.Series(np.mean(figures, axis=0), ["ours", *POOLINGS])
        print(name, means.round(3).to_dict(), flush=True)
        gaps.append(means.max() - means.ours)
    sys.exit(int(max(gaps) > MOST_BEHIND))


if __name__ == "__main__":
    main()
