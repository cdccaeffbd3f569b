"""Prints what embedding costs: the libraries' size, the time to a first prediction, and memory.

Usage: footprint.py TREE MODELS. TREE is an installed tree. MODELS has the folders lenet_onnx and
resnet50, each with its init_net.pb and predict_net.pb. The program is examples/embed/predict.c.
"""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SYSTEM_LIBRARIES = ("libc.", "libm.", "libstdc++.", "libgcc_s.")


class Usage(NamedTuple):
    wall_ms: float
    cpu_ms: float
    peak_mb: float


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def usage_of(*command: str | Path) -> Usage:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return Usage(wall * 1e3, (used.ru_utime + used.ru_stime) * 1e3, used.ru_maxrss * 1024 / 1e6)


def print_sizes(tree: Path, scratch: Path) -> None:
    plugins = tree / "lib/opdock/plugins"
    own = [tree / "lib/libopdock.so", plugins / "cpu.so", plugins / "onnx.so"]
    needed = sorted({Path(path) for path in re.findall(r"=> (/.*) \(", output_of("ldd", *own))})
    total = 0.0
    for library in own + [path for path in needed if not path.name.startswith(SYSTEM_LIBRARIES)]:
        output_of("strip", "-o", scratch / "stripped", library)
        size = (scratch / "stripped").stat().st_size / 1e6
        total += size
        print(f"  {library.name:20} {size:5.2f} MB")
    print(f"Libraries, stripped: {total:.1f} MB (target: 11)")


def print_start(program: Path, model: Path) -> None:
    command = program, "1x1x28x28", model / "predict_net.pb", model / "init_net.pb"
    runs = [usage_of(*command) for _ in range(31)]
    wall = statistics.median(run.wall_ms for run in runs)
    cpu = statistics.median(run.cpu_ms for run in runs)
    print(f"{model.name}, from start to exit: {wall:.1f} ms, {cpu:.1f} ms of CPU (target: 30)")


def print_memory(tree: Path, program: Path, model: Path, scratch: Path) -> None:
    bundle = scratch / "model.opdock"
    nets = "--net", model / "predict_net.pb", "--init", model / "init_net.pb"
    output_of(tree / "bin/opdock", "export", *nets, "--bundle", bundle)
    weights = bundle.stat().st_size / 1e6
    peak = usage_of(program, "1x3x224x224", bundle).peak_mb
    print(
        f"{model.name}, from a bundle: {peak:.0f} MB resident at the peak,"
        f" {peak / weights:.2f} times its {weights:.0f} MB of weights (target: 2.5)"
    )


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    tree, models = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        program = scratch / "predict"
        flags = f"-I{tree}/include", f"-L{tree}/lib", f"-Wl,-rpath,{tree}/lib", "-lopdock"
        output_of("cc", tree / "share/opdock/examples/embed/predict.c", *flags, "-o", program)
        print_sizes(tree, scratch)
        print_start(program, models / "lenet_onnx")
        print_memory(tree, program, models / "resnet50", scratch)


if __name__ == "__main__":
    main()
