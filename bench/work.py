"""The least work that each workload must do, to set its time against the machine's peak."""

from __future__ import annotations

import json
import subprocess
from typing import Literal, NamedTuple


class Work(NamedTuple):
    limit: Literal["flops", "read", "update"]  # a key of opdock-peak's report
    amount: float  # operations, or bytes read and written
    footprint: float = 0  # the memory that it ranges over, which decides what the caches can do


def products(*sizes: tuple[int, int]) -> Work:
    """Matrix products, each given as its multiply-adds and how often a step needs it."""
    return Work("flops", sum(2 * size * times for size, times in sizes))


WORK = {
    "softmax_loss": Work("update", 2 * 256 * 10_000 * 4, 2 * 256 * 10_000 * 4),
    "segment_sum": Work("read", 400_000 * 65 * 4, 400_000 * 65 * 4),
    "embedding_bag": Work("read", 8192 * 40 * 64 * 4, 1_000_000 * 64 * 4),
    "adam": Work("update", 7 * 4 << 24, 4 * 4 << 24),
    "sparse_adagrad": Work("update", 5 * 200_000 * 64 * 4, 2_200_000 * 64 * 4),
    "fc": products((256 * 1024 * 1024, 1)),
    "mlp_step": products((128 * 784 * 512, 2), (128 * 512 * 256, 3), (128 * 256 * 10, 3)),
    "convnet_step": products((64 * 784 * 9 * 32, 2), (64 * 196 * 288 * 64, 3), (64 * 3136 * 10, 3)),
    "sparse_step": Work("update", 5 * 8 * 512 * 20 * 64 * 4, 16 * 200_000 * 64 * 4),
}


def share_of_peak(peak_program: str, name: str, threads: int, milliseconds: float) -> str:
    """For example "81% of 95 GFLOP/s"; empty for a workload that no such peak bounds."""
    if name not in WORK:
        return ""
    work = WORK[name]
    command = [peak_program, str(threads), str(int(work.footprint))]
    peak = json.loads(subprocess.check_output(command))[work.limit]
    unit = "GFLOP/s" if work.limit == "flops" else "GB/s"
    return f"{work.amount / milliseconds * 1e3 / peak:.0%} of {peak / 1e9:.0f} {unit}"
