"""What a new length costs: a transformer of standard operators, fed each length for the first time.

Usage: PYTHONPATH=build/release/python build/python-tools/bin/python bench/lengths.py [WIDTH]
Fails if the first run at a length takes more than 1.1 times a warm one plus 50 µs.
"""

from __future__ import annotations

import sys
import time
from statistics import median

import numpy as np

import opdock

LAYERS = 12
HEADS = 4
LENGTHS = (1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 128)
SESSIONS = 9


def transformer(workspace: opdock.Workspace, width: int) -> opdock.Net:
    """From x to y. Each layer takes the length of its heads from its input's shape."""
    net, random = opdock.Net("transformer"), np.random.default_rng(1)
    workspace["heads"] = np.array([HEADS, width // HEADS], np.int64)

    def dense(x: str, y: str, columns: int, rows: int) -> None:
        w, b = f"w{len(workspace)}", f"b{len(workspace)}"
        workspace[w] = random.normal(0, columns**-0.5, (rows, columns)).astype(np.float32)
        workspace[b] = np.zeros(rows, np.float32)
        net.add("FC", [x, w, b], y)

    net.add("Copy", "x", "y")
    for _ in range(LAYERS):
        net.add("LayerNorm", "y", ["n", "mean", "deviation"])
        net.add("Shape", "n", "length", axes=[0])
        net.add("Concat", ["length", "heads"], ["dims", "parts"], axis=0)
        for part in "qkv":
            dense("n", part, width, width)
            net.add("Reshape", [part, "dims"], part)
            net.add("Transpose", part, part, axes=[1, 0, 2])
        net.add("BatchMatMul", ["q", "k"], "s", trans_b=1)
        net.add("Scale", "s", "s", scale=(width / HEADS) ** -0.5)
        net.add("Softmax", "s", "s", axis=2)
        net.add("BatchMatMul", ["s", "v"], "a")
        net.add("Transpose", "a", "a", axes=[1, 0, 2])
        net.add("Flatten", "a", "a")
        dense("a", "a", width, width)
        net.add("Add", ["y", "a"], "y")
        net.add("LayerNorm", "y", ["n", "mean", "deviation"])
        dense("n", "h", width, 4 * width)
        net.add("Gelu", "h", "h")
        dense("h", "h", 4 * width, width)
        net.add("Add", ["y", "h"], "y")
    workspace.freeze(workspace.keys())
    return net


def microseconds(session: opdock.Session, length: int, width: int) -> float:
    inputs = {"x": np.ones((length, width), np.float32)}
    start = time.perf_counter()
    session.run(inputs)
    return 1e6 * (time.perf_counter() - start)


def main(width: int) -> bool:
    opdock.configure(threads=1)
    workspace = opdock.Workspace()
    net = transformer(workspace, width)
    times: dict[int, list[tuple[float, float]]] = {length: [] for length in LENGTHS}
    for _ in range(SESSIONS):
        session = opdock.Session(net, workspace, outputs="y")
        for _ in range(3):
            microseconds(session, 4, width)
        for length in LENGTHS:
            first, *warm = (microseconds(session, length, width) for _ in range(4))
            times[length].append((first, median(warm)))
    print(f"{'length':>6}{'new, µs':>10}{'warm, µs':>10}{'limit':>10}")
    is_met = True
    for length, pairs in times.items():
        new, usual = map(median, zip(*pairs))
        limit = 1.1 * usual + 50
        print(
            f"{length:6}{new:10.0f}{usual:10.0f}{limit:10.0f}{'' if new <= limit else '  missed'}"
        )
        is_met = is_met and new <= limit
    return is_met


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if len(sys.argv) > 1 else 128) else 1)
