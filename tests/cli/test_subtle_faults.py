"""The suite catches faults that kind inputs hide: those of tests/conformance/subtle."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from test_faulty_plugins import TESTS, failed_checks, tensor

pytestmark = pytest.mark.faulty
PLUGIN = ("--plugin", TESTS / "subtle.so")

# The fault, the case that is run, and a check that must fail.
FAULTS = [
    ("nan_dropped", "relu", "values"),
    ("zero_unsigned", "negative", "values"),
    ("overflow_in_engine", "tanh", "values"),
    ("ties_to_last", "argmax", "values"),
    ("long_sum_in_engine", "sum", "extent"),
    ("attribute_ignored", "leaky", "reference"),
    ("own_nan_dropped", "largest", "nan"),
    ("overflow", "silu", "stability"),
    ("one_pass_variance", "variance", "stability"),
    ("long_sum", "total", "extent"),
    ("index_one_past", "take", "indices"),
    ("index_negative", "take", "indices"),
    ("index_in_32_bits", "take", "indices"),
    ("engine_cuts_index", "gather", "indices"),
    ("needs_alignment", "silu", "crash"),
    ("cached_by_address", "silu", "history"),
    ("piece_from_start", "silu", "extent"),
    ("eight_workers", "total", "threads"),
    ("broadcast_gradient", "weigh", "finite_differences"),
    ("gradient_ignores_attribute", "weigh", "finite_differences"),
    ("negative_axis", "variance", "attributes"),
    ("mode_left", "silu", "surroundings"),
    ("mode_reset", "silu", "surroundings"),
    ("locale_set", "silu", "surroundings"),
    ("mode_set_at_loading", "none", "surroundings"),
    ("misspelt_operator", "none", "definitions"),
    ("rewrite_other_operand", "gated", "rewrites"),
    ("rewrite_other_attribute", "rectified", "rewrites"),
    ("rewrite_sets_flag", "gram", "rewrites"),
    ("rewrite_crashes", "gated", "crash"),
    ("reader_claims_all", "subtle/readers", "readers"),
    ("reader_peeks_too_far", "subtle/readers", "crash"),
    ("reader_trusts_count", "subtle/readers", "crash"),
]
NAMED = {
    "needs_alignment": "the check 'alignment'",
    "rewrite_crashes": "the rewrite 'subtle.fuse_silu'",
    "rewrite_other_operand": "the rewrite 'subtle.fuse_silu'",
    "reader_trusts_count": "the reader 'subtle'",
    "misspelt_operator": "UnsortedSegmentSum",
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    random = np.random.default_rng(1)

    def floats(*shape):
        return tensor(random.uniform(-2, 2, shape).astype(np.float32))

    def op(kind, inputs, output="Y"):
        return {"type": kind, "inputs": list(inputs), "outputs": [output]}

    def case(name, kind, **inputs):
        return {"name": name, "op": op(kind, inputs), "inputs": inputs}

    def net(name, *operators):
        return {"name": name, "net": operators, "inputs": {"X": floats(3, 4)}}

    listed = [
        case("relu", "Relu", X=floats(16)),
        case("negative", "Negative", X=floats(16)),
        case("tanh", "Tanh", X=floats(16)),
        case("leaky", "LeakyRelu", X=floats(16)),
        case("argmax", "ArgMax", X=floats(3, 8)),
        case("sum", "SumElements", X=floats(16)),
        case("silu", "subtle::Silu", X=floats(16)),
        case("largest", "subtle::Largest", X=floats(16)),
        case("total", "subtle::Total", X=floats(16)),
        case("variance", "subtle::Variance", X=floats(4, 4)),
        case("take", "subtle::Take", X=floats(8), I=tensor(np.int64([3, 0, 5]))),
        case("weigh", "subtle::Weigh", X=floats(6), W=floats(6)),
        case("gather", "Gather", X=floats(8), I=tensor(np.int64([3, 0, 5]))),
        net("gram", op("Transpose", "X", "T"), op("MatMul", "XT")),
        net("gated", op("Sigmoid", "X", "S"), op("Mul", "XS")),
        net("rectified", op("LeakyRelu", "X", "L"), op("Relu", "L")),
    ]
    folder = tmp_path_factory.mktemp("subtle")
    (folder / "sample.bin").write_bytes(b"SBTL\x03abc")
    path = folder / "cases.jsonl"
    path.write_text("".join(json.dumps(c) + "\n" for c in listed))
    subprocess.run([os.environ["OPDOCK"], "conform", *PLUGIN, "--record", path, path], check=True)
    return folder


def test_the_correct_twin_passes_and_nothing_is_skipped(opdock, cases):
    report = opdock.json("conform", *PLUGIN, cases)
    assert (report["failed"], report["skipped"]) == (0, 0)
    assert len({c["name"] for c in report["cases"]}) == 17
    assert report["untested"] == report["unfired_rewrites"] == []
    assert report["unvaried_attributes"] == [
        "Gather.match_outer",
        "Gather.wrap_indices",
        "subtle::Weigh.unused",
    ]


@pytest.mark.parametrize(("fault", "case", "check"), FAULTS)
def test_a_fault_is_caught(opdock, cases, monkeypatch, fault, case, check):
    monkeypatch.setenv("OPDOCK_FAULT", fault)
    report = opdock.json("conform", *PLUGIN, cases, "--filter", case, status=1)
    assert check in failed_checks(report)
    assert NAMED.get(fault, "") in json.dumps(report)


def test_a_rewrite_and_a_reader_without_cases_are_reported(opdock, cases):
    Path("one.jsonl").write_text((cases / "cases.jsonl").read_text().splitlines()[0])
    output = opdock("conform", *PLUGIN, "one.jsonl", "--checks", "rewrites,readers").stdout
    assert "changed no case's net: subtle.drop_leak, subtle.fold_transpose, subtle.fuse" in output
    assert "skipped 1: no folder of cases holds a file for the reader 'subtle'" in output
