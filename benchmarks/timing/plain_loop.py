"""The baseline: one program at a time, of ordinary layers, in a plain PyTorch loop with Adam.

It runs Algorithm 1 with the gradient penalty on a Real outcome, and shares no training code with
Houdini. The data are encoded beforehand, and that is not timed.
"""

import math

import torch
from torch import Tensor, nn

from houdini.language.registry import Node
from houdini.language.terms import Selection
from houdini.library.values import Layout
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.hyperparameters import Hyperparameters


class Mask(nn.Module):
    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self.mask = mask

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mask


class Gate(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.scores, self.owners = (
            nn.Parameter(torch.zeros(len(layout.widths))),
            layout.variable_indices,
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.scores.softmax(0) * len(self.scores))[self.owners]


class Branch(nn.Module):
    def __init__(self, score: nn.Module, then: nn.Module, otherwise: nn.Module) -> None:
        super().__init__()
        self.score, self.then, self.otherwise = score, then, otherwise

    def forward(self, x: Tensor) -> Tensor:
        choice = self.score(x).sigmoid()
        return choice * self.then(x) + (1 - choice) * self.otherwise(x)


def network(node: Node, layout: Layout) -> nn.Module:
    """From the row of all variables, or for a function from its argument."""
    if node.name in (None, "concat", "cnn"):
        return nn.Sequential()
    if node.name == "branch":
        pred, subject, *sides = node.children
        score = nn.Sequential(network(subject, layout), network(pred.children[0], layout))
        return Branch(score, *(network(side, layout) for side in sides))
    if node.name == "filter":
        pred, *source = node.children
        layers: list[nn.Module] = [Gate(layout)]
        if isinstance(pred.term, Selection):
            layers = [Mask(layout.membership([pred.term.names])[0, layout.variable_indices])]
    else:
        source, sizes = (
            list(node.children),
            (layout.width(node.argument), layout.width(node.result)),
        )
        layers = {
            "linear": lambda: [nn.Linear(*sizes)],
            "mlp": lambda: [
                *(nn.Linear(sizes[0], 32), nn.SiLU(), nn.Linear(32, 32), nn.SiLU()),
                nn.Linear(32, sizes[1]),
            ],
        }[node.name]()
    return nn.Sequential(*(network(own, layout) for own in source), *layers)


def train(
    program: Node, data: TrainingData, hyperparameters: Hyperparameters, steps: int, seed: int
) -> Tensor:
    """The trained program's predictions for every row."""
    torch.manual_seed(seed)
    model, x, y = (
        network(program, data.layout),
        data.inputs.variables[0],
        torch.from_numpy(data.targets.values),
    )
    optimiser = torch.optim.AdamW(
        model.parameters(), hyperparameters.learning_rate, weight_decay=hyperparameters.weight_decay
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    pooled, environments = (
        torch.from_numpy(data.split.train),
        data.training_rows_by_environment,
    )

    def batch(rows: Tensor) -> tuple[Tensor, Tensor]:
        drawn = rows[torch.randint(len(rows), (hyperparameters.batch_size,))]
        return x[drawn], y[drawn]

    def update(loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    for _ in range(steps):
        inputs, targets = batch(pooled)
        update((model(inputs)[:, 0] - targets).abs().mean())
        inputs, targets = batch(environments[torch.randint(len(environments), ())])
        outputs = model(inputs.requires_grad_())[:, 0]
        (slopes,) = torch.autograd.grad(outputs.sum(), inputs, create_graph=True)
        penalty = (slopes * inputs.detach().std(dim=0).tanh()).norm(dim=1).mean()
        weight = hyperparameters.penalty * (1 - math.tanh(targets.std() / hyperparameters.k))
        update((outputs - targets).abs().mean() + weight * penalty)
        schedule.step()
    with torch.no_grad():
        return model(x)[:, 0]


def train_reader(reader: nn.Module, pixels: Tensor, labels: Tensor, updates: int) -> None:
    """Teach a CNN the classes of the training images, and read all images with it."""
    optimiser, known = torch.optim.AdamW(reader.parameters(), 0.005), torch.arange(len(labels))
    for _ in range(updates):
        drawn = known[torch.randint(len(known), (64,))]
        optimiser.zero_grad()
        nn.functional.cross_entropy(reader(pixels[drawn] / 255), labels[drawn]).backward()
        optimiser.step()
    with torch.no_grad():
        for part in pixels.split(256):
            reader.eval()(part / 255)
