"""gpu-check's timings of the benchmark workloads, beside PyTorch's."""

from __future__ import annotations

import json
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from compare import TARGETS, TOLERANCE, agree
from gpu_evidence import Failure, Row, objects_in
from gpu_pack import PACK, Pack
from work import WORK

WORKLOADS = [*TARGETS, "transformer", "transformer_step"]
ON_TENSOR_CORES = ["resnet50", "transformer", "transformer_step"]
# Rounded factors have 11 and 8 significant bits.
TOLERANCES = {"float32": TOLERANCE, "tf32": 1e-2, "bfloat16": 5e-2}
SPEED_TARGETS = {name: 2.0 if name == "mlp_step" else 1.0 for name in WORKLOADS}
BANDWIDTH_TARGETS = {"adam": 0.8, "sparse_adagrad": 0.8}


def time_opdock(pack: Pack, name: str, precision: str) -> dict[str, Any]:
    """The report of `opdock bench`, after a check of the results against the CPU's."""
    recipe, folder = PACK / "workloads" / name, pack.scratch
    blobs = json.loads((recipe / "blobs.json").read_text())

    def run(kind: str, into: str, *arguments: object) -> None:
        fetches = [word for blob in blobs[kind] for word in ("--output", blob)]
        pack.opdock("run", *arguments, *fetches, "--output-dir", folder / into)

    model: list[object] = ["--net", recipe / "net.pb"]
    for blob in blobs["inputs"]:
        model += ["--input", f"{blob}={folder}/inputs/{blob}.npy"]
    # With the seed 0, one ReLU of sparse_step gets 2e-8, so that rounding decides its gradient.
    run("inputs", "inputs", "--net", recipe / "inputs.pb", "--seed", 1)
    run("checked", "cpu", *model)
    model += ["--precision", precision]
    run("checked", "device", *model, *pack.on_device)
    for expected in (folder / "cpu").iterdir():
        if not agree(folder / "device" / expected.name, expected, TOLERANCES[precision]):
            raise Failure(f"{expected.stem} differs from the CPU's")
    return pack.bench(*model)


def time_pytorch(pack: Pack, name: str, precision: str, mode: str) -> dict[str, Any]:
    peer = Path(__file__).with_name("gpu_peer.py")
    arguments = pack.args.index, name, precision, mode
    output = pack.call(sys.executable, "-B", peer, *arguments, is_packed=False)
    return {**objects_in(output, "bandwidth")[0], **objects_in(output, "median_ms")[0]}


def time_workload(pack: Pack, name: str, precision: str = "float32") -> Row:
    timed = time_opdock(pack, name, precision)
    own_ms, replays = timed["median_ms"], timed["replayed_runs"] > 0
    own = f"{own_ms:.4g} ms{' as a graph' * replays}, with the CPU's results"
    own += f", {timed['queued_ms']:.4g} ms when steps overlap" if timed["queued_ms"] else ""
    if not pack.has_pytorch:
        return Row("not compared", f"{own}; a comparison needs PyTorch and a GPU")
    try:
        peer = time_pytorch(pack, name, precision, "eager")
    except Failure as failure:
        return Row(failure.row.verdict, f"{own}; PyTorch gave no time: {failure}")
    peer_ms = peer["median_ms"]
    details = [own, f"PyTorch {peer['version']} {peer_ms:.4g} ms"]
    try:
        if replays:
            graph_ms = time_pytorch(pack, name, precision, "graph")["median_ms"]
            details.append(f"{graph_ms:.4g} ms as a graph")
            peer_ms = min(peer_ms, graph_ms)
    except Failure as failure:
        if failure.row.verdict != "FAILED":
            raise
        details.append("PyTorch could not record it as a graph (see the log)")
    ratio = peer_ms / own_ms
    details.append(f"{ratio:.2f}x (target {SPEED_TARGETS[name]:g}x)")
    holds = ratio >= SPEED_TARGETS[name]
    if name in BANDWIDTH_TARGETS:
        share = WORK[name].amount / own_ms * 1e3 / peer["bandwidth"]
        copy = f"a copy's {peer['bandwidth'] / 1e9:.0f} GB/s"
        details.append(f"{share:.0%} of {copy} (target {BANDWIDTH_TARGETS[name]:.0%})")
        holds = holds and share >= BANDWIDTH_TARGETS[name]
    return Row("passed" if holds else "MISSED", "; ".join(details))


def time_drop_ins(pack: Pack) -> Row:
    """A PyTorch loop on CUDA tensors, with opdock's tables, loss and optimizer and with its own."""
    if not pack.has_pytorch:
        return Row("not run", "it needs PyTorch and a GPU")
    if not any((PACK / f"_native{suffix}").exists() for suffix in EXTENSION_SUFFIXES):
        return Row("not run", "the folder has no module for this version of Python")
    (pack.scratch / "opdock").symlink_to(PACK)
    pack.environment["PYTHONPATH"] = str(pack.scratch)
    script = Path(__file__).with_name("recommender.py")
    output = pack.call(sys.executable, "-B", script, "--device", pack.device, "--json")
    models = objects_in(output, "speed_up")
    holds = all(model["speed_up"] >= 1 for model in models)
    return Row("passed" if holds else "MISSED", "; ".join(model["summary"] for model in models))
