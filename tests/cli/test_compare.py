"""What opdock compare times, against what and on which sizes. No test relies on a time."""

import json
from pathlib import Path

from own_plugins import LION, RIVAL, TESTS

ROOT = Path(__file__).parents[2]
QUICK = "--seconds", 0, "--elements", "100,5000"


def floats(*shape):
    count = 1
    for size in shape:
        count *= size
    return {"dtype": "float32", "shape": shape, "data": [i % 3 - 1 for i in range(count)]}


def write_case(name, inputs, **body):
    """Its recorded output is not looked at."""
    case = {"name": name, "inputs": inputs, "outputs": {"y": floats(1)}, "rtol": 0, "atol": 0}
    Path("cases.jsonl").write_text(json.dumps(case | body))
    return "cases.jsonl"


def node(kind, *inputs, output="y"):
    return {"type": kind, "inputs": inputs, "outputs": [output]}


def test_kernels_are_timed_beside_those_that_they_displace(opdock):
    report = opdock.json("compare", *RIVAL, *QUICK)
    pairs = {(row["steps"], row["default_steps"]) for row in report["rows"]}
    assert {("Relu [rival]", "Relu [cpu]"), ("Tanh [rival:RIVAL]", "Tanh [cpu]")} <= pairs
    for row in report["rows"]:
        assert row["rounds"] >= 7 and row["verdict"] in ["faster", "slower", "unclear"]
        for key in ["ms", "default_ms", "speedup"]:
            assert 0 < row[key]["low"] <= row[key]["median"] <= row[key]["high"]
    small, large = (row["elements"] for row in report["rows"] if row["steps"] == "Relu [rival]")
    assert small <= 500 < large <= 5000
    omitted = "\n".join(report["not_timed"])
    for part in ["Softmax(uint8)", "Sigmoid(float32)", "'absent:0' is not available", "rival.idle"]:
        assert part in omitted


def test_a_rewrite_is_timed_beside_the_plan_without_it(opdock):
    net = [node("Sigmoid", "x", output="s"), node("Mul", "x", "s")]
    cases = write_case("silu", {"x": floats(2, 5)}, net=net)
    rows = opdock.json("compare", *RIVAL, cases, *QUICK)["rows"]
    assert [row["inputs"] for row in rows] == ["float32[6, 15]", "float32[44, 110]"]
    for row in rows:
        assert row["contest"] == "rival: the rewrite rival.fuse_silu on cpu"
        assert row["steps"] == "rival::Silu [rival]" and "[rival" not in row["default_steps"]
    text = opdock("compare", *RIVAL, cases, *QUICK).stdout
    assert "mine:    rival::Silu [rival]" in text and text.count(" against ") == 2


def test_a_kernel_without_a_rival_is_timed_alone(opdock):
    cases = ROOT / "examples/plugins/lion/cases.jsonl"
    rows = opdock.json("compare", *LION, cases, "--filter", "Lion/dense", *QUICK)["rows"]
    assert [(row["elements"], row["speedup"]) for row in rows] == [(35, None), (4235, None)]
    assert rows[1]["inputs"].endswith("float32[55, 77], float32[1]")


def test_sizes_that_depend_on_each_other_grow_together(opdock):
    cpu = "--plugin", TESTS.parent / "lib/opdock/plugins/cpu.so", "--no-rewrites"
    lengths = {"dtype": "int32", "shape": [2], "data": [1, 2]}
    cases = write_case("sum", {"x": floats(3, 4), "n": lengths}, op=node("LengthsSum", "x", "n"))
    (row,) = opdock.json("compare", *cpu, cases, "--seconds", 0, "--elements", 1200)["rows"]
    assert row["inputs"] == "float32[30, 40], int32[20]"

    inputs = {"x": floats(2, 3), "w": floats(4, 3), "b": floats(4)}
    cases = write_case("fc", inputs, op=node("FC", *inputs))
    compare = "compare", *cpu, cases, "--seconds", 0, "--elements", 1200, "--constant-weights"
    (row,) = opdock.json(*compare)["rows"]
    assert row["inputs"] == "float32[20, 30], constant float32[40, 30], constant float32[40]"


def test_a_size_that_cannot_run_is_reported(opdock):
    cases = write_case("relu", {"x": floats(10)}, op=node("Relu", "x"))
    limits = "--elements", "10,10000000", "--memory-limit", "1MB", "--seconds", 0
    report = opdock.json("compare", *RIVAL, cases, *limits)
    assert [row["elements"] for row in report["rows"]] == [10]
    assert any(line.startswith("relu with 1000000 times its sizes") for line in report["not_timed"])


def test_mistakes_are_errors(opdock):
    assert "--plugin is required" in opdock("compare", status=2).stderr
    opdock("compare", *RIVAL, "--elements", 0, status=2)
    assert "nothing was timed" in opdock.refuses("compare", *RIVAL, "--filter", "Exp")
    assert "the engine 'RIVL'" in opdock.refuses("compare", *RIVAL, "--engine", "RIVL")
    assert "the rewrite 'x'" in opdock.refuses("compare", *RIVAL, "--disable-rewrite", "x")
