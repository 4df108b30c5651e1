"""HOUDINI's baseline for lists and grids of images: a CNN with an LSTM, in plain PyTorch."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

import houdini
from houdini.library.modules.backbones import Backbone
from houdini.tasks.data.dataset import load_dataset

UPDATES = 500
IMAGES_IN_A_BATCH = 128
CHECK_EVERY = 25
FEATURES, STATE = 32, 100


class Recurrent(nn.Module):
    """One number for a list. For a grid, which it reads both ways, one for each cell."""

    def __init__(self, for_each_item: bool) -> None:
        super().__init__()
        self.for_each_item = for_each_item
        self.cnn = Backbone("small", (1, 28, 28), FEATURES, pretrained=False)
        self.lstm = nn.LSTM(FEATURES, STATE, bidirectional=for_each_item)
        self.out = nn.Linear(STATE * (1 + for_each_item), 1)

    def forward(self, rows: list[torch.Tensor]) -> torch.Tensor:
        lengths = [len(row) for row in rows]
        features = self.cnn(torch.cat(rows) / 255).split(lengths)
        states, (last, _) = self.lstm(pack_sequence(list(features), enforce_sorted=False))
        if not self.for_each_item:
            return self.out(last[0])[:, 0]
        padded = pad_packed_sequence(states, batch_first=True)[0]
        return torch.cat([self.out(own[:n])[:, 0] for own, n in zip(padded, lengths, strict=True)])


def baseline_rmse(
    task: houdini.Task, seed: int, start: dict[str, torch.Tensor] | None = None
) -> float:
    """Train from scratch, or from the state of an earlier task's CNN, and keep the best weights."""
    torch.manual_seed(seed)
    dataset = load_dataset(task, seed)
    ((name, structure),), split = dataset.cohort.structures.items(), dataset.split
    images = torch.from_numpy(dataset.images[name].pixels).split(structure.lengths.tolist())
    seen = dataset.cohort.outcome_in(split.train).values
    network = Recurrent(for_each_item=dataset.cohort.labelled_structure is not None)
    if start is not None:
        shared = {key: tensor for key, tensor in start.items() if key.startswith("features")}
        assert len(network.cnn.load_state_dict(shared, strict=False).missing_keys) == 2

    def squared_error(rows: np.ndarray) -> torch.Tensor:
        predictions = seen.mean() + seen.std() * network([images[row] for row in rows])
        return (predictions - torch.tensor(dataset.cohort.outcome_in(rows).values)).square().mean()

    @torch.no_grad()
    def rmse(rows: np.ndarray) -> float:
        network.eval()
        return float(squared_error(rows).sqrt())

    # Trained features move more slowly than fresh ones, as is usual in fine-tuning.
    rates = [0.003 if start is None else 0.0005, 0.003]
    rest = [*network.cnn.last.parameters(), *network.lstm.parameters(), *network.out.parameters()]
    optimiser = torch.optim.Adam([{"params": network.cnn.features.parameters()}, {"params": rest}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, total_steps=UPDATES)
    rng, best = np.random.default_rng(seed), (np.inf, network.state_dict())
    batch = int(IMAGES_IN_A_BATCH / structure.lengths[split.train].mean())
    for update in range(1, UPDATES + 1):
        network.train()
        optimiser.zero_grad()
        (squared_error(rng.choice(split.train, batch)) / seen.var()).backward()
        optimiser.step()
        schedule.step()
        if update % CHECK_EVERY == 0 and (loss := rmse(split.validation)) < best[0]:
            best = loss, copy.deepcopy(network.state_dict())
    network.load_state_dict(best[1])
    return rmse(split.test)
