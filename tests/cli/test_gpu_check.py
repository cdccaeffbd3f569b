"""A rehearsal of scripts/gpu-check on the emulator, with a stand-in for compute-sanitizer."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.rehearsal
BUILD = Path(os.environ["OPDOCK"]).parents[1]
FEW_CASES = "--filter", "Relu", "--test-case", "ConstantFill*"


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    """Moved, with a workload of its own and an opdock that prints a stray line."""
    script = Path(__file__).parents[2] / "scripts/gpu-check"
    environment = {**os.environ, "OPDOCK_BUILD": str(BUILD)}
    subprocess.run([script, "pack-emulated"], env=environment, check=True)
    pack = Path(shutil.move(BUILD / "gpu-check-emulated", tmp_path_factory.mktemp("moved")))
    recipe = pack / "workloads/dispatch"
    recipe.mkdir(parents=True)
    fill = 'op { type: "UniformFill" output: "x" arg { name: "shape" ints: 8 } }'
    (recipe / "inputs.pb").write_text(fill)
    (recipe / "net.pb").write_text('op { type: "Negative" input: "x" output: "y" }')
    (recipe / "blobs.json").write_text(json.dumps({"inputs": ["x"], "checked": ["y"]}))
    real = (pack / "bin/opdock").rename(pack / "bin/real")
    write_program(pack / "bin/opdock", f'echo "{{a driver speaks}}"; exec "{real}" "$@"')
    return pack


def write_program(path, lines):
    Path(path).write_text(f"#!/bin/sh\n{lines}\n")
    Path(path).chmod(0o755)
    return Path(path).resolve()


def sanitizer(ending):
    skip_options = 'while [ "${1#--}" != "$1" ]; do shift 2; done'
    return "--sanitizer", write_program("sanitizer", f"tool=$2; {skip_options}\n{ending}")


def start(pack, *options):
    command = [pack / "run", "--emulated", *map(str, options)]
    return subprocess.Popen(command, env={**os.environ, "PYTHON": sys.executable, "OUT": "out"})


def verdicts():
    report = Path("out/gpu-report.md").read_text()
    return dict(re.findall(r"^\| ([a-z]\w+) \| (.*?) \|", report, re.MULTILINE))


def test_the_rehearsal_passes(opdock, pack):
    clean = sanitizer('"$@" && echo "========= ERROR SUMMARY: 0 errors"')
    assert start(pack, *FEW_CASES, "--examples", 256, *clean).wait() == 0
    rows = verdicts()
    assert list(rows)[:3] == ["devices", "suite", "large_tests"]
    assert {"all_checks", "racecheck", "synccheck", "initcheck", "nccl_suite"} <= set(rows)
    others = {name: verdict for name, verdict in rows.items() if verdict != "passed"}
    not_run = dict.fromkeys(["nccl_tests", "drop_ins"], "not run")
    assert others == {**not_run, "nccl_suite": "one rank", "dispatch": "not compared"}
    assert sorted(os.listdir("out")) == ["gpu-report.log", "gpu-report.md"]
    assert "[all_checks] suite 2.0, all checks" in Path("out/gpu-report.log").read_text()


def test_a_finding_fails_its_row_and_a_second_run_adds_to_the_report(opdock, pack):
    ending = '"$@"; [ $tool = initcheck ] || echo "========= RACECHECK SUMMARY: 1 hazard"'
    only = "--only", "racecheck", "initcheck"
    assert start(pack, *FEW_CASES, *sanitizer(ending), *only).wait() == 1
    assert start(pack, *FEW_CASES, "--only", "suite").wait() == 0
    passed = {"devices": "passed", "suite": "passed"}
    assert verdicts() == {**passed, "racecheck": "FAILED", "initcheck": "FAILED"}
    assert "`--only racecheck initcheck`" in Path("out/gpu-report.md").read_text()


def test_a_run_that_is_cut_short_keeps_its_evidence(opdock, pack):
    hangs = sanitizer("echo last words; sleep 600")
    run = start(pack, *hangs, "--only", "memcheck", "lstm")
    log = Path("out/gpu-report.log")
    while not (log.exists() and "[memcheck] last words" in log.read_text()):
        assert run.poll() is None
        time.sleep(0.05)
    assert verdicts() == {"devices": "passed", "memcheck": "RUNNING", "lstm": "NOT STARTED"}
    run.send_signal(signal.SIGTERM)
    assert run.wait() == 1
    assert verdicts()["memcheck"] == "OUT OF TIME"
    assert "last words" in Path("out/gpu-report.md").read_text()
    assert start(pack, "--seconds", 0, "--only", "suite").wait() == 1
