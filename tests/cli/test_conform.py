import json
from pathlib import Path

import pytest


def tensor(*data, dtype="float32"):
    return {"dtype": dtype, "shape": [len(data)], "data": data}


GOOD = {
    "name": "good",
    "op": {"type": "Sqr", "inputs": ["X"], "outputs": ["Y"], "args": {}},
    "inputs": {"X": tensor(3, "inf")},
    "outputs": {"Y": tensor(9, "inf")},
    "gradient": {"seeds": {"Y": tensor(1, 1)}, "expected": {"X": tensor(6, "inf")}},
    "rtol": 1e-3,
    "atol": 0,
}
UNKNOWN = {**GOOD, "op": {**GOOD["op"], "type": "Unheard"}}


def write(*cases):
    Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    return "cases.jsonl"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"outputs": {"Y": tensor(9.1, "inf")}}, "element 0 is 9, expected 9.1"),
        ({"outputs": {"Y": tensor(9, "nan")}}, "element 1 is inf, expected nan"),
        ({"outputs": {"Y": tensor(9)}}, "is float32[2], expected float32[1]"),
        ({"outputs": {"Y": tensor(9, "inf", dtype="float64")}}, "expected float64[2]"),
        ({"gradient": {**GOOD["gradient"], "expected": {"X": tensor(3, "inf")}}}, "gradient"),
        ({"error": "too big"}, "must be refused: too big"),
    ],
)
def test_a_wrong_case_fails(opdock, change, reason):
    report = opdock.json("conform", write(GOOD, {**GOOD, **change}), status=1)
    assert (report["passed"], report["failed"]) == (1, 1)
    assert reason in report["cases"][1]["reason"]


def test_a_missing_operator_is_skipped_even_where_a_refusal_is_expected(opdock):
    output = opdock("conform", write(GOOD, UNKNOWN, {**UNKNOWN, "error": "bad"})).stdout
    assert output.splitlines()[-1] == "1 passed, 0 failed, 2 skipped"


def test_running_no_case_is_a_failure(opdock):
    assert "no case was run" in opdock.refuses("conform", write(UNKNOWN))


def test_a_refusal_does_not_pass_for_the_wrong_reason(opdock):
    assert "lacks 'X'" in opdock.refuses("conform", write({**GOOD, "inputs": {}, "error": "bad"}))
    assert "'NOPE'" in opdock.refuses("conform", write({**GOOD, "error": "x"}), "--engine", "NOPE")


def test_a_malformed_case_is_located(opdock):
    message = opdock.refuses("conform", write(GOOD, {**GOOD, "inputs": {"X": tensor("two")}}))
    assert "cases.jsonl:2: inputs.X.data[0]" in message


def test_every_bundled_operator_has_a_case(opdock):
    # A case touches no file, so these two have only cases that are refused before they run.
    assert opdock.json("conform")["untested"] == ["Load", "Save"]
