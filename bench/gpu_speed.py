"""gpu-check's timings of the benchmark workloads, beside PyTorch's."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from compare import TARGETS, agree
from gpu_evidence import Failure, Row, objects_in
from gpu_pack import PACK, Pack
from work import WORK

SPEED_TARGETS = {name: 2.0 if name == "mlp_step" else 1.0 for name in TARGETS}
BANDWIDTH_TARGETS = {"adam": 0.8, "sparse_adagrad": 0.8}


def time_opdock(pack: Pack, name: str) -> float:
    """The median in milliseconds, after a check of the results against the CPU's."""
    recipe, folder = PACK / "workloads" / name, pack.scratch
    blobs = json.loads((recipe / "blobs.json").read_text())

    def run(kind: str, into: str, *arguments: object) -> None:
        fetches = [word for blob in blobs[kind] for word in ("--output", blob)]
        pack.opdock("run", *arguments, *fetches, "--output-dir", folder / into)

    model: list[object] = ["--net", recipe / "net.pb"]
    for blob in blobs["inputs"]:
        model += ["--input", f"{blob}={folder}/inputs/{blob}.npy"]
    run("inputs", "inputs", "--net", recipe / "inputs.pb")
    run("checked", "cpu", *model)
    run("checked", "device", *model, *pack.on_device)
    for expected in (folder / "cpu").iterdir():
        if not agree(folder / "device" / expected.name, expected):
            raise Failure(f"{expected.stem} differs from the CPU's")
    return pack.median_ms(*model)


def time_pytorch(pack: Pack, name: str) -> dict[str, Any]:
    peer = Path(__file__).with_name("gpu_peer.py")
    output = pack.call(sys.executable, "-B", peer, pack.args.index, name, is_packed=False)
    return {**objects_in(output, "bandwidth")[0], **objects_in(output, "median_ms")[0]}


def time_workload(pack: Pack, name: str) -> Row:
    own_ms = time_opdock(pack, name)
    own = f"{own_ms:.4g} ms, with the CPU's results"
    if not pack.has_pytorch:
        return Row("not compared", f"{own}; a comparison needs PyTorch and a GPU")
    try:
        peer = time_pytorch(pack, name)
    except Failure as failure:
        return Row(failure.row.verdict, f"{own}; PyTorch gave no time: {failure}")
    ratio = peer["median_ms"] / own_ms
    details = [own, f"PyTorch {peer['version']} {peer['median_ms']:.4g} ms"]
    details.append(f"{ratio:.2f}x (target {SPEED_TARGETS[name]:g}x)")
    holds = ratio >= SPEED_TARGETS[name]
    if name in BANDWIDTH_TARGETS:
        share = WORK[name].amount / own_ms * 1e3 / peer["bandwidth"]
        copy = f"a copy's {peer['bandwidth'] / 1e9:.0f} GB/s"
        details.append(f"{share:.0%} of {copy} (target {BANDWIDTH_TARGETS[name]:.0%})")
        holds = holds and share >= BANDWIDTH_TARGETS[name]
    return Row("passed" if holds else "MISSED", "; ".join(details))
