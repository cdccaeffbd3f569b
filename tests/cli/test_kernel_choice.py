"""Choosing engines and rewrites, and being told what ran."""

import json
from pathlib import Path

import numpy as np
import pytest
from jobs import write_job
from own_plugins import RIVAL

SILU = ("Sigmoid", ["x"], ["s"]), ("Mul", ["x", "s"], ["y"])
TO_FLOAT64 = "Cast", ["x"], ["wide"], {"to": 13}


def test_rewrites_are_listed_in_running_order(opdock):
    listed = {p["name"]: p for p in opdock.json("plugins", *RIVAL)["plugins"]}
    assert listed["rival"]["rewrite_list"] == [
        {"name": "rival.idle", "doc": "Does nothing.", "priority": 2, "device": None},
        {"name": "rival.fuse_silu", "doc": "Fuses x sigmoid(x).", "priority": 1, "device": None},
    ]
    assert len(listed["cpu"]["rewrite_list"]) == listed["cpu"]["rewrites"]
    assert "rival.fuse_silu  Fuses x sigmoid(x)." in opdock("plugins", *RIVAL).stdout
    completed = opdock("--complete", "run", "--disable-rewrite", "cpu.fuse_e").stdout
    assert completed.split() == ["words", "cpu.fuse_elementwise"]


def test_rewrites_are_turned_off_singly(opdock, write_net, x):
    inspect = "inspect", "--net", write_net(*SILU), *x, *RIVAL

    def applied(*names):
        plan = opdock.json(*inspect, *(f"--disable-rewrite={name}" for name in names))
        return [rewrite["name"] for rewrite in plan["rewrites"]]

    assert applied() == applied("rival.idle") == ["rival.fuse_silu"]
    assert applied("rival.fuse_silu")[0] == "cpu.recognise_gates"
    assert applied("rival.fuse_silu", "cpu.recognise_gates", "cpu.fuse_elementwise") == []
    for more in [], ["--no-rewrites"]:
        message = opdock.refuses(*inspect, "--disable-rewrite", "rival.idel", *more)
        assert "no plugin has the rewrite 'rival.idel' (did you mean 'rival.idle'?)" in message


def test_bench_names_the_kernels_that_ran(opdock, write_net, x):
    net = write_net(("Tanh", ["x"], ["t"]), ("Exp", ["t"], ["y"]))
    bench = "bench", "--net", net, *x, *RIVAL, "--engine", "RIVAL", "--fallback", "fail"
    bench += "--seconds", 0
    keys = "device", "kernel", "plugin", "engine", "fallback"
    assert [[row[key] for key in keys] for row in opdock.json(*bench)["operators"]] == [
        ["cpu", "rival:RIVAL", "rival", "RIVAL", None],
        ["cpu", "cpu", "cpu", "", None],
    ]
    assert "kernels from cpu, rival:RIVAL" in opdock(*bench).stdout


@pytest.mark.parametrize(
    ("operators", "engine", "cause"),
    [
        ([TO_FLOAT64, ("Tanh", ["wide"], ["y"])], "RIVAL", "takes (float32), not (float64)"),
        (
            [("Tanh", ["x"], ["t"]), TO_FLOAT64, ("Tanh", ["wide"], ["y"])],
            "RIVAL",
            "takes (float32), not (float64)",
        ),
        ([("Sigmoid", ["x"], ["y"])], "RIVAL", "'RIVAL' declined: it is unwilling"),
        ([("rival::Twice", ["x"], ["y"])], "RIVAL", "so the kernel of 'RIVAL' does not run"),
        ([("Exp", ["x"], ["y"])], "RIVAL", "no step runs on the engine 'RIVAL'"),
        ([("Tanh", ["x"], ["y"])], "FAR", "which has kernels for Tanh on absent"),
    ],
)
def test_an_engine_that_does_not_run_is_a_fallback(opdock, write_net, x, operators, engine, cause):
    model = "--net", write_net(*operators), *x, *RIVAL, "--engine", engine
    for command in ["run", "inspect", "bench"]:
        assert cause in opdock.refuses(command, *model, "--fallback", "fail")
    (warning,) = opdock("run", *model).stderr.splitlines()
    assert cause in warning
    assert opdock("run", *model, "--fallback", "allow").stderr == ""


def test_an_engine_in_a_nested_net_counts_and_an_init_net_needs_none(opdock, write_net, x):
    branch = {"ops": [{"type": "Tanh", "inputs": ["x"], "outputs": ["y"]}]}
    net = write_net(("If", ["flag"], ["y"], {"then_net": branch, "else_net": branch}))
    init = write_net(("ConstantFill", [], ["unused"], {"shape": [1]}), path="init.json")
    np.save("flag.npy", np.array(True))
    run = "run", "--net", net, "--init", init, *x, "--input", "flag=flag.npy", *RIVAL
    assert opdock(*run, "--engine", "RIVAL", "--fallback", "fail").stderr == ""


def test_a_job_and_its_predictions_say_that_the_engine_does_not_run(opdock):
    engine = *RIVAL, "--engine", "RIVAL", "--fallback", "fail"
    assert "no step runs on the engine" in opdock.refuses("train", write_job(), *engine)
    opdock("train", write_job(), "--output-dir", "plain")
    assert "no step runs on the engine" in opdock.refuses("predict", "plain", "data.csv", *engine)
    opdock("train", write_job(layers=[{"type": "Tanh", "inputs": ["x"]}, {"type": "FC"}]), *engine)


def test_an_operators_own_engine_is_told_which_dtypes_it_takes(opdock, x):
    node = {"type": "Tanh", "inputs": ["x"], "outputs": ["y"], "engine": "RIVAL"}
    Path("net.json").write_text(json.dumps({"ops": [node]}))
    np.save("x.npy", np.zeros(3))
    assert "takes (float32), not (float64)" in opdock("run", "--net", "net.json", *x, *RIVAL).stderr
