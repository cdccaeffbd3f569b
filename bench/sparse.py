#!/usr/bin/env python3
"""Time sparse updates beside MXNet and as the table grows, and WordNet beside fastText.

It exits 1 on a missed target.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from compare import HERE, call

ROWS, WIDTH, TOUCHED = 1_000_000, 64, 10_000
FASTTEXT = "-dim 64 -epoch 10 -lr 0.5 -wordNgrams 2 -bucket 1000000 -thread 2 -verbose 0".split()


def write_update(folder: Path, rows: int, mode: str, spread: int = ROWS) -> list[object]:
    """The arguments for a step on a table of this size that touches some of its first rows."""
    draw = np.random.default_rng(0)
    indices = np.sort(draw.choice(spread, TOUCHED, replace=False))
    values = draw.standard_normal((TOUCHED, WIDTH), np.float32)
    np.savez(
        folder / "g.npz", format="row_sparse", shape=[rows, WIDTH], indices=indices, data=values
    )

    def operator(kind: str, inputs: str, outputs: str, **args: object) -> dict[str, object]:
        return {"type": kind, "inputs": inputs.split(), "outputs": outputs.split(), "args": args}

    init = [operator("UniformFill", "", name, shape=[rows, WIDTH], min=0.5) for name in "wm"]
    init += [
        operator("cast_storage", name, name, stype="row_sparse")
        for name in ("wm" if mode == "lazy" else "w")
    ]
    step = operator("sgd_mom_update", "w g m", "w m", lr=0.01, wd=1e-4, momentum=0.9)
    (folder / "init.json").write_text(json.dumps({"ops": init}))
    (folder / "net.json").write_text(json.dumps({"ops": [step]}))
    return [
        "--init",
        folder / "init.json",
        "--net",
        folder / "net.json",
        "--input",
        f"g={folder}/g.npz",
    ]


def time_opdock(args: argparse.Namespace, model: list[object]) -> Any:
    options = "--threads", args.threads, "--fallback", "fail", "--json"
    return json.loads(call(args.opdock, "bench", *model, *options))


def beside_mxnet(args: argparse.Namespace, folder: Path, mode: str) -> bool:
    model = write_update(folder, ROWS, mode)
    own, peer = [], []
    for _ in range(args.rounds):
        own.append(time_opdock(args, model)["median_ms"])
        lines = call(
            args.mxnet_python, HERE / "mxnet_peer.py", folder / "g.npz", mode, threads=args.threads
        )
        peer += [json.loads(line)["median_ms"] for line in lines.splitlines()]
    ratio = min(peer) / min(own)
    times = f"mxnet {min(peer):.3g} ms  opdock {min(own):.3g} ms"
    print(f"sgd_mom_update {mode:8}  {times}  | {ratio:.2f}x, target 1.2x")
    return bool(ratio >= 1.2)


def as_the_table_grows(args: argparse.Namespace, folder: Path) -> bool:
    """The limit is for the same rows. Rows spread over the larger table also miss the TLB more."""
    layouts = (ROWS, ROWS), (10 * ROWS, ROWS), (10 * ROWS, 10 * ROWS)
    reports: list[list[Any]] = [[] for _ in layouts]
    for _ in range(args.rounds):
        for (rows, spread), found in zip(layouts, reports):
            found.append(time_opdock(args, write_update(folder, rows, "lazy", spread)))
    small, large, scattered = (min(found, key=lambda r: r["median_ms"]) for found in reports)
    ratio = large["median_ms"] / small["median_ms"]
    print(
        f"a table 10x larger       {small['median_ms']:.3g} -> {large['median_ms']:.3g} ms, extra"
        f" memory {small['extra_bytes']} -> {large['extra_bytes']} B  | {ratio:.2f}x, limit 1.5x"
        f"  | {scattered['median_ms'] / small['median_ms']:.2f}x with the rows spread all over it"
    )
    return bool(ratio < 1.5 and large["extra_bytes"] <= small["extra_bytes"])


def beside_fasttext(args: argparse.Namespace, folder: Path) -> bool:
    """Whole commands, from reading the text to the saved model; opdock's also evaluates."""
    data = HERE.parent / "out/wordnet-data"
    call(HERE.parent / "scripts/prepare-wordnet", data)
    start = time.perf_counter()
    job = HERE.parent / "examples/wordnet.json"
    report = call(args.opdock, "train", job, "--output-dir", folder, "--threads", 2, "--json")
    middle = time.perf_counter()
    call("fasttext", "supervised", "-input", data / "train.txt", "-output", folder / "f", *FASTTEXT)
    own, peer = middle - start, time.perf_counter() - middle
    accuracy = json.loads(report)["test_accuracy"]
    precision = float(call("fasttext", "test", folder / "f.bin", data / "test.txt").split()[3])
    print(
        f"wordnet  fasttext {precision:.1%} in {peer:.1f} s  opdock {accuracy:.1%} in {own:.1f} s"
    )
    return bool(accuracy >= 0.76 and own < peer)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opdock", required=True)
    parser.add_argument("--mxnet-python", required=True)
    parser.add_argument("--threads", type=int, default=1, help="with 2, WordNet is timed too")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        holds = [beside_mxnet(args, Path(scratch), mode) for mode in ("lazy", "standard")]
        holds.append(as_the_table_grows(args, Path(scratch)))
        if args.threads == 2:
            holds.append(beside_fasttext(args, Path(scratch)))
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
