"""Checks and times every family of operators beside PyTorch, on shapes drawn from a seed.

Run it with a Python that has PyTorch, and PYTHONPATH=build/release/python. Each operator is timed
alone, and with its gradient. It exits with 1 on a wrong result or a missed target.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from typing import Any, Callable, Iterator

import numpy as np
import torch
from width_rows import FAMILIES, Draw, Row

import opdock

Call = Callable[[], list[Any]]

LEAST_RATIO = 0.9
LEAST_MEAN = 1.5
TOLERANCE = 1e-3  # of the norm of the error over the norm of the result
ROUNDS = 3
# Idle threads spin for some milliseconds, and would take a core from the other side's turn.
SETTLING_SECONDS = 0.025


def forward_calls(row: Row) -> tuple[Call, Call]:
    op, tensors = opdock.ops[row.op], [torch.from_numpy(x) for x in row.inputs]
    inputs, settings, peer = row.inputs, dict(row.attributes), row.peer
    if row.outputs == 1:
        return lambda: [op(*inputs, **settings)], lambda: [peer(*tensors)]
    settings["outputs"] = row.outputs
    return lambda: [op(*inputs, **settings)[row.compared]], lambda: [peer(*tensors)]


def gradient_calls(row: Row, draw: Draw) -> tuple[Call, Call]:
    """Both sides compute the result, and then the gradients."""
    tensors = [torch.from_numpy(x).requires_grad_(i in row.by) for i, x in enumerate(row.inputs)]
    by = [tensors[i] for i in row.by]
    seed = np.asarray(draw.values(*row.peer(*tensors).shape))
    torch_seed = torch.from_numpy(seed)

    names, outputs = [f"x{i}" for i in range(len(tensors))], [f"y{i}" for i in range(row.outputs)]
    net, result = opdock.Net(), outputs[row.compared]
    net.add(row.op, names, outputs, **row.attributes)
    wanted = [names[i] for i in row.by]
    step, gradients = net.differentiate([], by=wanted, output_gradients={result: "seed"})
    fetches = [result, *(gradients[name] for name in wanted)]
    session = opdock.Session(step, opdock.Workspace(), outputs=fetches)
    feeds = {**dict(zip(names, row.inputs, strict=True)), "seed": seed}

    def peer() -> list[Any]:
        y = row.peer(*tensors)
        return [y, *torch.autograd.grad(y, by, torch_seed)]

    return lambda: list(session.run(feeds).values()), peer


def agree(own: list[np.ndarray], peer: list[torch.Tensor]) -> bool:
    for actual, tensor in zip(own, peer, strict=True):
        expected = tensor.detach().numpy()
        if actual.shape != expected.shape:
            return False
        error = np.linalg.norm(np.subtract(actual, expected, dtype=np.float64))
        size = np.linalg.norm(expected.astype(np.float64))
        if not error <= (TOLERANCE * size + 1e-5 if expected.dtype.kind == "f" else 0):
            return False
    return True


def median_seconds(call: Call, seconds: float) -> float:
    if torch.get_num_threads() > 1:
        time.sleep(SETTLING_SECONDS)
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def contests(seed: int, families: list[str]) -> Iterator[tuple[str, Call, Call]]:
    for family in families:
        for row in FAMILIES[family](Draw(seed, family)):
            yield row.label(), *forward_calls(row)
            if row.by:
                yield row.label() + " with gradient", *gradient_calls(row, Draw(seed, "seeds"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"by default all: {', '.join(FAMILIES)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each side in each round")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"there is no family {min(unknown)}")
    torch.set_num_threads(options.threads)
    opdock.configure(threads=options.threads)

    ratios, wrong = [], 0
    print(f"{'speed-up':>8} {'opdock us':>10} {'torch us':>10}")
    for label, own, peer in contests(options.seed, options.families or list(FAMILIES)):
        is_right = agree(own(), peer())
        wrong += not is_right
        # The two take turns, so that drift hits both alike.
        rounds = [[median_seconds(f, options.seconds) for f in (own, peer)] for _ in range(ROUNDS)]
        own_time, peer_time = np.min(rounds, axis=0)
        ratios.append(peer_time / own_time)
        times = f"{ratios[-1]:8.2f} {1e6 * own_time:10.1f} {1e6 * peer_time:10.1f}"
        print(f"{times}  {label}{'' if is_right else '  WRONG'}", flush=True)
    mean, slow = statistics.geometric_mean(ratios), sum(ratio < LEAST_RATIO for ratio in ratios)
    print(
        f"{len(ratios)} rows: {mean:.2f}x PyTorch {torch.__version__} in the geometric mean, "
        f"{slow} under {LEAST_RATIO}x, {wrong} wrong"
    )
    return 1 if wrong or slow or mean < LEAST_MEAN else 0


if __name__ == "__main__":
    sys.exit(main())
