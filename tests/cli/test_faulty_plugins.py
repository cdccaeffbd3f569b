"""The suite catches each fault of tests/conformance/faulty, and names the right check."""

import json
import os
import shlex
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.faulty
TESTS = Path(os.environ["OPDOCK"]).parents[1] / "tests"
PLUGIN = ("--plugin", TESTS / "faulty.so")

# The fault, the cases that are run, and a check that must fail.
FAULTS = [
    ("gradient_factor", "cube", "finite_differences"),
    ("gradient_ignores_seed", "cube", "finite_differences"),
    ("gradient_only_square", "square", "finite_differences"),
    ("gradient_large_tail", "cube", "finite_differences"),
    ("leak_of_a_word", "cube", "leaks"),
    ("tail_skipped", "cube", "unwritten"),
    ("partly_unwritten", "square", "unwritten"),
    ("reads_past_end", "cube", "unwritten"),
    ("adds_to_output", "cube", "unwritten"),
    ("writes_past_end", "cube", "guards"),
    ("writes_before_start", "cube", "guards"),
    ("modifies_input", "cube", "inputs"),
    ("wrong_shape", "oblong", "inference"),
    ("wrong_storage", "rows", "inference"),
    ("sparse_rows_renumbered", "cube", "sparse"),
    ("wrong_in_place", "cube", "in_place"),
    ("state_kept", "total", "repeat"),
    ("size_cached", "cube", "shapes"),
    ("fails_when_empty", "total", "crash"),
    ("race", "total", "repeat"),
    ("static_scratch", "total", "concurrency"),
    ("ignores_failed_allocation", "total", "crash"),
    ("leak_in_create", "cube", "leaks"),
    ("leak_in_run", "cube", "leaks"),
    ("leak_in_init", "none", "unload"),
    ("crashes", "cube", "crash"),
    ("crashes_in_init", "none", "crash"),
    ("exits", "cube", "crash"),
    ("duplicates_dropped", "scatter", "reference"),
    ("index_unchecked", "negative", "refusal"),
    ("engine_inexact", "relu", "reference"),
    ("copy_ignores_offset", "none", "copies"),
    ("stream_out_of_order", "none", "streams"),
    ("events_ignored", "none", "events"),
]


def tensor(array):
    return {"dtype": str(array.dtype), "shape": array.shape, "data": array.ravel().tolist()}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Kind inputs: whole vectors, square matrices, no repeated index. No gradient is recorded."""
    random = np.random.default_rng(1)

    def floats(*shape):
        return tensor(random.uniform(-2, 2, shape).astype(np.float32))

    def case(name, kind, more=None, **inputs):
        op = {"type": kind, "inputs": list(inputs), "outputs": ["Y"]}
        return {"name": name, "op": op, "inputs": inputs, **(more or {})}

    def scatter(name, ids, more=None):
        ids = tensor(np.array(ids, np.int32))
        return case(name, "SparseToDense", more, I=ids, V=floats(3, 2), like=floats(5, 2))

    rows = {**floats(2, 4), "shape": [5, 4], "storage": "row_sparse", "indices": [0, 1]}
    listed = [
        case("cube", "faulty::Cube", X=floats(16)),
        case("rows", "faulty::Cube", X=rows),
        case("total", "faulty::Total", X=floats(16)),
        case("square", "faulty::Product", A=floats(4, 4), B=floats(4, 4)),
        case("oblong", "faulty::Product", A=floats(4, 2), B=floats(2, 3)),
        case("relu", "Relu", X=floats(16)),
        scatter("scatter", [4, 0, 2]),
        scatter("negative", [-1, 0, 2], {"error": "a negative index"}),
    ]
    path = tmp_path_factory.mktemp("faulty") / "cases.jsonl"
    path.write_text("".join(json.dumps(c) + "\n" for c in listed))
    subprocess.run([os.environ["OPDOCK"], "conform", *PLUGIN, "--record", path, path], check=True)
    recorded = [json.loads(line) for line in path.read_text().splitlines()]
    assert "gradient" in recorded[0]
    x = np.array(recorded[0]["inputs"]["X"]["data"])
    np.testing.assert_allclose(recorded[0]["outputs"]["Y"]["data"], x**3, rtol=1e-6)
    path.with_name("with gradients.jsonl").write_text(path.read_text())
    path.write_text(
        "".join(json.dumps({k: c[k] for k in c if k != "gradient"}) + "\n" for c in recorded)
    )
    return path


def failed_checks(report):
    return {f["check"] for r in report["checks"] + report["cases"] for f in r["findings"]}


def test_the_correct_twin_passes(opdock, cases):
    report = opdock.json("conform", *PLUGIN, cases.with_name("with gradients.jsonl"))
    assert (report["passed"], report["failed"]) == (8, 0)
    assert report["untested"] == ["faulty::Lonely"]
    assert [c["result"] for c in report["checks"]] == ["passed"] * 8


@pytest.mark.parametrize(("fault", "case", "check"), FAULTS)
def test_a_fault_is_caught(opdock, cases, monkeypatch, fault, case, check):
    monkeypatch.setenv("OPDOCK_FAULT", fault)
    report = opdock.json("conform", *PLUGIN, cases, "--filter", case, status=1)
    assert check in failed_checks(report)
    during = {"fails_when_empty": "'empty'", "ignores_failed_allocation": "'allocation'"}
    assert during.get(fault, "") in json.dumps(report)


def test_a_run_that_shows_nothing_says_so(opdock, cases):
    lines = cases.read_text().splitlines()
    Path("mine.so").write_bytes(PLUGIN[1].read_bytes())
    Path("mine.cases").write_text(lines[0].replace("faulty::Cube", "faulty::Cub"))
    assert "faulty::Cub" in opdock("conform", "--plugin=mine.so", "--filter=cube", status=1).stdout
    Path("refusal.jsonl").write_text(
        lines[0].replace("{", '{"error": "no", ', 1).replace('["X"]', "[]")
    )
    assert "no case has reached a kernel" in opdock.refuses("conform", *PLUGIN, "refusal.jsonl")
    Path("needed").write_text("faulty::Lonely")
    report = opdock("conform", *PLUGIN, "refusal.jsonl", "--require=needed", status=1).stdout
    assert "--require=needed refusal.jsonl" in report


def test_a_crash_or_a_hang_is_one_failed_case(opdock, cases, monkeypatch):
    for fault, check in [("crashes", "crash"), ("hangs", "hang")]:
        monkeypatch.setenv("OPDOCK_FAULT", fault)
        chosen = "--filter", "cube", "--filter", "oblong", "--timeout", 4, "--device", "cpu"
        chosen += "--checks", "unwritten"
        report = opdock.json("conform", *PLUGIN, cases, *chosen, status=1)
        assert (report["passed"], report["failed"], failed_checks(report)) == (1, 1, {check})


def test_a_device_fault_costs_only_the_case_that_caused_it(opdock, monkeypatch):
    def case(name, size, **more):
        x = np.ones(size, np.float32)
        op = {"type": "Negative", "inputs": ["X"], "outputs": ["Y"]}
        results = {"outputs": {"Y": tensor(-x)}, "rtol": 0, "atol": 0}
        return json.dumps({"name": name, "op": op, "inputs": {"X": tensor(x)}, **(more or results)})

    lines = [case("a", 1), case("b", 2), case("c", 1, error="it is refused"), case("d", 2)]
    Path("cases.jsonl").write_text("\n".join(lines))
    monkeypatch.setenv("OPDOCK_FAULT", "kills_context")
    run = "conform", *PLUGIN, "cases.jsonl", "--device", "lazy:0", "--checks", "recorded"
    results = {c["name"]: c["result"] for c in opdock.json(*run, status=1)["cases"]}
    assert results == {"a": "failed", "b": "passed", "c": "failed", "d": "passed"}


def test_a_plugin_is_unmapped_and_the_library_that_it_links_is_not(opdock):
    run = "conform", "--plugin", TESTS / "with_vendor.so", "--checks", "unload", "--filter", "none"
    unload, _ = opdock.json(*run, status=1)["checks"]
    assert (unload["name"], unload["result"]) == ("with_vendor.so/unload", "passed")


def test_stray_symbols_are_caught(opdock):
    report = opdock.json("conform", "--plugin", TESTS / "untidy.so", "--filter", "none", status=1)
    (reason,) = (c["reason"] for c in report["checks"] if c["name"] == "untidy.so/symbols")
    assert "exports helper" in reason and "imports exit" in reason


def test_a_failure_comes_with_the_command_that_repeats_it(opdock, cases, monkeypatch):
    monkeypatch.setenv("OPDOCK_FAULT", "gradient_factor")
    recorded = cases.with_name("with gradients.jsonl")
    output = opdock("conform", *PLUGIN, recorded, "--filter", "cube", status=1).stdout
    assert "[gradients] the gradient of 'X': element 0 is" in output and "worst error" in output
    command = shlex.split(output.split("again: ")[1].splitlines()[0])
    assert opdock.json(*command[1:], status=1)["failed"] == 1


def test_exemptions_and_expected_failures_are_shown_and_do_not_fail(opdock, cases, monkeypatch):
    monkeypatch.setenv("OPDOCK_FAULT", "gradient_factor")
    run = "conform", *PLUGIN, cases, "--filter", "cube", "--filter", "oblong", "--device", "cpu"
    Path("known.txt").write_bytes(b"\xef\xbb\xbfcu*  # soon\r\n\r\noblong\r\n")
    output = opdock(*run, "--expected-failures", "known.txt").stdout
    assert "1 failed as expected" in output and "although expected to fail: oblong" in output
    monkeypatch.setenv("OPDOCK_EXEMPT", "1")
    assert "exempt from finite_differences (a <straight-through> estimate)" in opdock(*run).stdout


def test_a_required_operator_must_pass(opdock, cases):
    Path("required.txt").write_text("faulty::Total\nfaulty::Lonely\n")
    run = "conform", *PLUGIN, cases, "--checks", "recorded", "--require", "required.txt"
    failed = [c["name"] for c in opdock.json(*run, status=1)["checks"] if c["findings"]]
    assert failed == ["faulty::Lonely/required"]


def test_a_tolerance_profile_is_applied_and_printed(opdock, cases, monkeypatch):
    monkeypatch.setenv("OPDOCK_FAULT", "engine_inexact")
    output = opdock("conform", *PLUGIN, cases, "--filter", "Relu", "--tolerance", "float16").stdout
    assert "tolerance profile 'float16'" in output.splitlines()[-2]


def test_reports_keep_names_as_text(opdock, cases, monkeypatch):
    name = "<script>alert('&')</script>\x01\"\ufffe"
    Path("odd.jsonl").write_text(
        json.dumps({**json.loads(cases.read_text().splitlines()[0]), "name": name})
    )
    monkeypatch.setenv("OPDOCK_FAULT", "modifies_input")
    opdock("conform", *PLUGIN, "odd.jsonl", "--junit", "r.xml", "--html", "r.html", status=1)
    (failed,) = ET.parse("r.xml").findall("testcase[failure]")
    assert failed.get("name") == name.replace("\x01", "?").replace("\ufffe", "?")
    assert failed[0].get("type") == "inputs"
    page = Path("r.html").read_text()
    assert "<script" not in page and "faulty::Cube" in page and "untested" in page
