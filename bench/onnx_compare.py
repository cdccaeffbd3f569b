"""Check opdock on a zoo's models, then time it beside ONNX Runtime and OpenVINO.

    python onnx_compare.py ZOO --opdock PATH [--check-only] [--threads N] [MODEL...]

Exits 1 on a wrong result, or on a speed-up under `--each` or a geometric mean under `--mean`.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from onnx_peer import errors, load

HERE = Path(__file__).parent


def call(*command: object) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(" ".join(done.stderr.split())[-300:] or f"exit status {done.returncode}")
    return done.stdout


def arguments(options: argparse.Namespace, case: Path) -> list[object]:
    """The same for the checked and the timed run."""
    feeds = [
        w
        for f in (case / "inputs").iterdir()
        for w in ("--input", f"{f.stem.replace('%2F', '/')}={f}")
    ]
    precision = ["--precision", options.precision] if options.precision else []
    return ["--model", case.parent / "model.onnx", *feeds, "--threads", options.threads, *precision]


def check(options: argparse.Namespace, case: Path) -> None:
    """In bfloat16, twice OpenVINO's error in that precision is allowed too."""
    slack = 2 * peer("openvino_bf16", case, options.threads)["error"] if options.precision else 0
    with tempfile.TemporaryDirectory() as out:
        call(options.opdock, "run", *arguments(options, case), "--output-dir", out)
        found = errors(load(Path(out)), case)
    for name, allowed in json.loads((case / "tolerance.json").read_text()).items():
        if not found[name] <= allowed + slack < 1:
            raise RuntimeError(
                f"{name} is off by {found[name]:.2g}; {allowed + slack:.2g} is allowed"
            )


def peer(name: str, case: Path, threads: int) -> Any:
    return json.loads(
        call(sys.executable, HERE / "onnx_peer.py", name, case, threads).splitlines()[-1]
    )


def measure(options: argparse.Namespace, case: Path) -> dict[str, float]:
    """Each contender's best median, over rounds in turn. A peer that fails is left out."""
    best: dict[str, float] = {}
    peers = ["onnxruntime", "openvino_bf16" if options.precision else "openvino"]
    for _ in range(options.rounds):
        times = {}
        for name in list(peers):
            try:
                times[name] = peer(name, case, options.threads)["median_ms"]
            except RuntimeError:
                peers.remove(name)
        if options.opdock:
            times["opdock"] = json.loads(
                call(options.opdock, "bench", *arguments(options, case), "--json")
            )["median_ms"]
        best = {name: min(ms, best.get(name, ms)) for name, ms in times.items()}
    return best


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("zoo", type=Path)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--opdock", help="without it, only the peers are timed")
    parser.add_argument("--check-only", action="store_true")
    parser.add_argument("--precision", choices=["bfloat16"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--each", type=float, default=1.0)
    parser.add_argument("--mean", type=float, default=1.25)
    options = parser.parse_intermixed_args()
    models = options.models or sorted(f.parent.name for f in options.zoo.glob("*/model.onnx"))
    cases = [
        f.parent for model in models for f in sorted(options.zoo.glob(f"{model}/*/tolerance.json"))
    ]
    if {case.parent.name for case in cases} != set(models) or not cases:
        parser.error("the zoo lacks some of these models")
    ratios, short = [], []
    for case in cases:
        label = f"{case.parent.name}/{case.name}"
        try:
            if options.opdock:
                check(options, case)
            times = {} if options.check_only else measure(options, case)
        except (RuntimeError, KeyError) as error:
            print(f"{label:32} failed: {error}", flush=True)
            short.append(label)
            continue
        row = "".join(f"  {name} {ms:.3g} ms" for name, ms in times.items()) or "  agrees"
        if "opdock" in times:
            own = times.pop("opdock")
            ratios.append(min(times.values()) / own)
            row += f"  | {ratios[-1]:.2f}x"
            short += [label] * (ratios[-1] < options.each)
        print(f"{label:32}{row}", flush=True)
    mean = statistics.geometric_mean(ratios) if ratios else None
    if options.opdock:
        print(
            f"{len(cases) - len(short)} of {len(cases)} hold"
            + (f", geometric mean {mean:.2f}x ({options.mean})" if mean else "")
            + f"; short: {short}"
        )
    return int(bool(short) or (mean is not None and mean < options.mean))


if __name__ == "__main__":
    sys.exit(main())
