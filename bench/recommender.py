"""A recommender's PyTorch training loop, with PyTorch's tables, FBGEMM's and opdock's.

Usage: PYTHONPATH=build/release/python PYTHON bench/recommender.py [OPTION...] [MODEL...]
PYTHON needs torch, and fbgemm-gpu-cpu for that peer.

All train the same model from the same weights, with Adagrad, on batches that change from step to
step. Their losses must agree. Then they take turns, and each keeps its best median. FBGEMM's
row-wise Adagrad is timed too, but is no peer: it is a cheaper rule with other results.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import json
import statistics
import time
import warnings
from typing import Callable, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

import opdock.torch

RATE, EPSILON = 0.01, 1e-4
BATCHES = 16
ROUNDS = 3
SECONDS = 0.5


class Model(NamedTuple):
    tables: int
    rows: int
    width: int
    batch: int
    bag: int
    hidden: int
    is_skewed: bool
    device: str = "cpu"


MODELS = {
    "uniform": Model(8, 200_000, 64, 512, 20, 128, False),
    "skewed": Model(8, 200_000, 64, 2048, 20, 128, True),
    "single_ids": Model(26, 100_000, 16, 2048, 1, 128, True),
}

Batch = tuple[Tensor, Tensor]  # ids by table, example and place in the bag; labels
Step = Callable[[Batch], Tensor]


def make_batches(m: Model) -> list[Batch]:
    """With skew, the k-th most common id is about 1/k as common as the first."""
    shape = (BATCHES, m.tables, m.batch, m.bag)
    ranks = m.rows ** torch.rand(shape) - 1 if m.is_skewed else torch.randint(m.rows, shape)
    ids = torch.randperm(m.rows)[ranks.long()].to(m.device)
    return list(zip(ids, torch.randint(2, (BATCHES, m.batch), device=m.device)))


def start(m: Model, tables: list[Tensor]) -> nn.Module:
    """Fills the tables, and makes the layers above them."""
    torch.manual_seed(0)
    for table in tables:
        table.detach().uniform_(-0.1, 0.1)
    first = nn.Linear(m.tables * m.width, m.hidden)
    return nn.Sequential(first, nn.ReLU(), nn.Linear(m.hidden, 2)).to(m.device)


def training(
    logits: Callable[[Tensor], Tensor],
    loss_of: Callable[..., Tensor],
    *optimizers: torch.optim.Optimizer,
) -> Step:
    def step(batch: Batch) -> Tensor:
        loss = loss_of(logits(batch[0]), batch[1])
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    return step


def top_optimizer(top: nn.Module) -> torch.optim.Optimizer:
    fused = next(top.parameters()).is_cpu or None
    return torch.optim.Adagrad(top.parameters(), RATE, eps=EPSILON, fused=fused)


def with_pytorch(m: Model) -> Step:
    tables = [nn.EmbeddingBag(m.rows, m.width, mode="sum", sparse=True) for _ in range(m.tables)]
    weights = [table.to(m.device).weight for table in tables]
    top = start(m, weights)
    return training(
        lambda ids: top(torch.cat([table(i) for table, i in zip(tables, ids)], 1)),
        functional.cross_entropy,
        torch.optim.Adagrad(weights, RATE, eps=EPSILON),
        top_optimizer(top),
    )


def with_fbgemm(m: Model, rule: str = "EXACT_ADAGRAD") -> Step:
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

    spec = (m.rows, m.width, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)
    tables = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [spec] * m.tables, optimizer=fbgemm.OptimType[rule], learning_rate=RATE, eps=EPSILON
    )
    top = start(m, tables.split_embedding_weights())
    offsets = torch.arange(m.tables * m.batch + 1) * m.bag
    return training(
        lambda ids: top(tables(ids.view(-1), offsets)), functional.cross_entropy, top_optimizer(top)
    )


def with_opdock(m: Model, fused: bool = True) -> Step:
    tables = opdock.torch.EmbeddingBagCollection(
        opdock.torch.EmbeddingBag(m.rows, m.width, mode="sum", sparse=True) for _ in range(m.tables)
    )
    weights = list(tables.to(m.device).parameters())
    top = start(m, weights)
    everything = [*weights, *top.parameters()]
    optimizer = opdock.torch.optim.Adagrad(everything, RATE, eps=EPSILON, fused=fused)
    return training(lambda ids: top(tables(ids)), opdock.torch.cross_entropy, optimizer)


def without_tables(m: Model) -> Step:
    """The layers above the tables alone, which no choice of tables makes quicker."""
    top, rows = start(m, []), torch.rand(m.batch, m.tables * m.width, device=m.device)
    return training(
        lambda _: top(rows.detach().requires_grad_()), functional.cross_entropy, top_optimizer(top)
    )


def median_ms(step: Step, batches: list[Batch]) -> float:
    samples: list[float] = []
    deadline = time.perf_counter() + SECONDS
    for batch in itertools.cycle(batches):
        began = time.perf_counter()
        if len(samples) >= 7 and began > deadline:
            break
        step(batch).item()  # which waits for a GPU
        samples.append(time.perf_counter() - began)
    return 1e3 * statistics.median(samples)


def compare(name: str, m: Model, as_json: bool) -> None:
    peers = {"PyTorch": with_pytorch(m)}
    if m.device == "cpu" and importlib.util.find_spec("fbgemm_gpu"):
        peers["FBGEMM"] = with_fbgemm(m)
    steps = {**peers, "opdock": with_opdock(m), "opdock, not fused": with_opdock(m, fused=False)}
    batches = make_batches(m)
    losses = [torch.stack([step(batch) for batch in batches[:3] * 2]) for step in steps.values()]
    for other in losses[1:]:
        torch.testing.assert_close(other, losses[0], rtol=1e-3, atol=1e-4)
    if "FBGEMM" in peers:
        steps["FBGEMM, row-wise"] = with_fbgemm(m, "EXACT_ROWWISE_ADAGRAD")
    steps["no tables"] = without_tables(m)
    rounds = [[median_ms(step, batches) for step in steps.values()] for _ in range(ROUNDS)]
    times = dict(zip(steps, map(min, zip(*rounds))))
    ratio = min(times[peer] for peer in peers) / times["opdock"]
    listed = "; ".join(f"{who} {ms:.1f} ms" for who, ms in times.items())
    line = f"{name}: {listed}. Speed-up {ratio:.2f}"
    print(json.dumps({"speed_up": ratio, "summary": line}) if as_json else line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times a recommender's PyTorch training loop.")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(arguments.threads)
    for name in arguments.models or MODELS:
        compare(name, MODELS[name]._replace(device=arguments.device), arguments.json)


if __name__ == "__main__":
    main()
