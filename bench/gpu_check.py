"""Run the checks of a folder that scripts/gpu-check packed, and write a report and a log.

It needs NumPy, and for the comparison PyTorch. It exits 1 if a row fails, misses its target or
does not finish.
"""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Callable, Dict

from generated_jobs import write_job
from gpu_collectives import nccl_suite, nccl_tests, nccl_training
from gpu_evidence import RUNNING, Commands, Failure, Log, Report, Row
from gpu_lstm import time_lstm
from gpu_pack import PACK, TOOLKIT, Pack, last_match
from gpu_speed import ON_TENSOR_CORES, WORKLOADS, time_drop_ins, time_workload

Check = Callable[[Pack], Row]
Checks = Dict[str, Check]

SANITIZERS = ["memcheck", "racecheck", "synccheck", "initcheck"]
TRAINED_EXAMPLES = ["fashion_mlp", "fashion_convnet", "fashion_resnet", "wordnet"]
LEAST_ACCURACY = 0.9


def devices(pack: Pack) -> Row:
    listing = pack.opdock_json("devices", "devices", "--plugin", pack.plugin)["devices"]
    details = "; ".join(" ".join(map(str, device.values())) for device in listing)
    if not any(device["name"] == pack.device and device["available"] for device in listing):
        raise Failure(f"there is no device {pack.device}: {details}")
    return Row("passed", details)


def suite(pack: Pack, checks: str = "recorded", options: tuple[object, ...] = ()) -> Row:
    """On every engine of the plugin."""
    filters = [word for pattern in pack.args.filter for word in ("--filter", pattern)]
    return Row("passed", pack.conform(*pack.on_device, "--checks", checks, *filters, *options))


def large_tests(pack: Pack) -> Row:
    return Row("passed", pack.doctest("opdock-cuda-tests", f"--test-case={pack.args.test_case}"))


def sanitized(pack: Pack, tool: str, check: Check) -> Row:
    if pack.args.sanitizer is None:
        return Row("not run", "it needs compute-sanitizer and a GPU")
    pack.under = [pack.args.sanitizer, "--tool", tool, "--error-exitcode", 1]
    pack.under += ["--target-processes", "all"]  # the suite's workers are child processes
    # The libraries probe with calls that may fail, and the plugin checks every status itself.
    pack.under += ["--report-api-errors", "no"] if tool == "memcheck" else []
    row = check(pack)
    # Warnings leave the exit status at 0, and without a summary the tool has seen nothing.
    summary = last_match(r"(?:ERROR|RACECHECK) SUMMARY: (.*)", pack.last_output)
    if not summary.startswith("0 "):
        findings = [line for line in pack.last_output.splitlines() if line.startswith("=====")]
        raise Failure("\n".join([summary, *findings]))
    return Row(row.verdict, f"{row.details}; {summary}")


def train(pack: Pack, example: str) -> Row:
    job = write_job(example, pack.scratch / "job", pack.args.examples, pack.args.emulated)
    command = ["train", job, "--output-dir", pack.scratch / "out", *pack.on_device]
    result = pack.opdock_json("test_accuracy", *command)
    summary = f"accuracy {result['test_accuracy']:.3f} in {result['train_seconds']:.2f} s"
    return Row("passed" if result["test_accuracy"] >= LEAST_ACCURACY else "FAILED", summary)


def stages(workloads: list[str]) -> list[tuple[Checks, int]]:
    """The rows, the most telling first, and how many of them may run at once."""
    many = max(2, min(8, (os.cpu_count() or 1) // 2))
    all_checks = partial(suite, checks="all")
    results: Checks = {"suite": suite, "large_tests": large_tests, "all_checks": all_checks}
    results.update({tool: partial(sanitized, tool=tool, check=suite) for tool in SANITIZERS})
    results["suite_as_dag"] = partial(suite, options=("--net-type", "dag", "--threads", 4))
    results.update({f"train_{name}": partial(train, example=name) for name in TRAINED_EXAMPLES})
    results.update(nccl_tests=nccl_tests, nccl_suite=nccl_suite, nccl_training=nccl_training)
    timings: Checks = {name: partial(time_workload, name=name) for name in workloads}
    timings.update(lstm=time_lstm, drop_ins=time_drop_ins)
    for name, precision in product(workloads, ("tf32", "bfloat16")):
        if name in ON_TENSOR_CORES:
            timings[f"{name}_{precision}"] = partial(time_workload, name=name, precision=precision)
    slow: Checks = {f"{t}_large": partial(sanitized, tool=t, check=large_tests) for t in SANITIZERS}
    slow["memcheck_all_checks"] = partial(sanitized, tool="memcheck", check=all_checks)
    return [({"devices": devices}, 1), (results, many), (timings, 1), (slow, many)]


def parse_arguments() -> argparse.Namespace:
    packed = [name for name in WORKLOADS if (PACK / "workloads" / name).exists()]
    rows = [name for checks, _ in stages(packed) for name in checks]
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("--report", type=Path, default=Path(os.environ.get("OUT", "."), "gpu-report.md"))
    add("--only", nargs="+", choices=rows, metavar="ROW", help=f"some of {', '.join(rows)}")
    add("--seconds", type=float, default=540, help="for the whole run")
    add("--index", type=int, default=0, help="which GPU")
    add("--workloads", nargs="*", default=packed, choices=packed)
    add("--examples", type=int, default=4000, help="in each training run")
    add("--filter", nargs="+", default=[], help="the suite's cases or operators, as patterns")
    add("--test-case", default="*", help="the larger tests, as a pattern")
    add("--sanitizer", help="compute-sanitizer, if it is neither in PATH nor in the toolkit")
    add("--emulated", action="store_true", help="rehearse without a GPU")
    args = parser.parse_args()
    if args.sanitizer is None and not args.emulated:
        folders = [os.environ.get("PATH", ""), TOOLKIT / "bin", TOOLKIT / "compute-sanitizer"]
        args.sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(map(str, folders)))
    return args


def main() -> int:
    args = parse_arguments()
    end = time.monotonic() + args.seconds
    chosen = [
        ({n: c for n, c in checks.items() if n in ("devices", *(args.only or checks))}, at_once)
        for checks, at_once in stages(args.workloads)
    ]
    title = (
        "Emulated: nothing here ran on a GPU" if args.emulated else f"opdock on GPU {args.index}"
    )
    revision = (PACK / "revision").read_text().strip()
    heading = f"# {title}\n\nRevision {revision}, {time.strftime('%F %T')}. Options: {sys.argv[1:]}"
    args.report.parent.mkdir(parents=True, exist_ok=True)
    report = Report(args.report, heading, [name for checks, _ in chosen for name in checks])
    commands = Commands(Log(args.report))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(commands, "is_stopped", True))

    def attempt(name: str, check: Check) -> None:
        start = time.monotonic()
        if commands.is_stopped or start >= end:
            return
        report.set(name, Row(RUNNING))
        # A row that hangs leaves time for the others, unless it was asked for by name.
        deadline = end if args.only else min(end, start + args.seconds / 2)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                row = check(Pack(args, commands, name, deadline, Path(scratch)))
        except Failure as failure:
            row = failure.row
        except Exception as error:  # a fault of this script costs one row, and not the report
            row = Row("FAILED", f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
        report.set(name, row, time.monotonic() - start)
        print(f"{name}: {row.verdict}", file=sys.stderr, flush=True)

    for checks, at_once in chosen:
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(attempt, checks, checks.values()))
        if report.rows["devices"].verdict != "passed":
            break
    # The table comes last, for those who see only the end of the output.
    print(report.excerpts(), report.summary(), sep="\n", end="")
    return 1 if report.bad_rows() else 0


if __name__ == "__main__":
    sys.exit(main())
