"""modern.py's workloads in PyTorch on a GPU, and the bandwidth of a copy there.

gpu_peer.py INDEX NAME PRECISION eager|graph     one JSON line for the GPU, and one for the workload
"""

from __future__ import annotations

import json
import sys
import warnings

import torch

from modern import WORKLOADS, Step
from timing import report

COPIED_BYTES = 1 << 30
SECONDS = 0.5


def waiting(step: Step) -> Step:
    """opdock's runs end with a wait for the device, so these do too."""

    def run() -> None:
        step()
        torch.cuda.synchronize()

    return run


def in_bfloat16(step: Step) -> Step:
    def run() -> None:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            step()

    return run


def recorded(step: Step) -> Step:
    """It raises for a step that waits for the GPU, as those with sparse gradients do."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def copy_bandwidth() -> float:
    """Bytes read and written each second, by the device's own clock."""
    source = torch.zeros(COPIED_BYTES, dtype=torch.uint8, device="cuda")
    target = source.clone()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    copies = 20
    start.record()
    for _ in range(copies):
        target.copy_(source)
    end.record()
    end.synchronize()
    return 2 * COPIED_BYTES * copies / (start.elapsed_time(end) / 1e3)


def main(index: str, name: str, precision: str, mode: str) -> None:
    warnings.simplefilter("ignore")
    torch.cuda.set_device(int(index))
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
    torch.backends.cudnn.benchmark = True
    print(json.dumps({"version": torch.__version__, "bandwidth": copy_bandwidth()}), flush=True)
    with torch.device("cuda"):  # only while building, as it slows every call down
        step = WORKLOADS[name]()["pytorch"]
    step = in_bfloat16(step) if precision == "bfloat16" else step
    report("pytorch", name, waiting(recorded(step) if mode == "graph" else step), SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
