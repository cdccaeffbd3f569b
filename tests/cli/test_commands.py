import json
import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["rnu"],
        ["run"],
        ["run", "--net", "n", "--threads", "0"],
        ["run", "--net", "n", "--input", "x"],
        ["run", "--net", "n", "--fallback", "maybe"],
        ["inspect", "--net", "n", "--dot", "--json"],
    ],
)
def test_wrong_usage_is_status_2(opdock, arguments):
    assert opdock(*arguments, status=2).stderr


def test_listings(opdock):
    assert opdock.json("plugins")["plugins"][0]["name"] == "cpu"
    assert opdock.json("devices")["devices"][0]["name"] == "cpu"
    assert "SpatialSoftmaxWithLoss" in opdock("ops").stdout
    alpha = opdock.json("ops", "LeakyRelu")["attributes"][0]
    assert (alpha["name"], alpha["default"]) == ("alpha", 0.01)
    assert "output 0 may overwrite input 0" in opdock("ops", "Relu").stdout
    assert "did you mean 'Relu'" in opdock.refuses("ops", "relu")


def test_every_input_output_and_attribute_is_documented(opdock):
    bare = [
        (op["name"], part["name"])
        for op in opdock.json("ops")["operators"]
        for part in op["inputs"] + op["outputs"] + op["attributes"]
        if not part["doc"]
    ]
    assert bare == []


def test_run_writes_any_blob(opdock, write_net, x):
    net = write_net(("Relu", ["x"], ["../a/b"]), ("Negative", ["../a/b"], ["y"]))
    opdock("run", "--net", net, *x, "--output-dir", "out")
    assert [file.name for file in Path("out").iterdir()] == ["y.npy"]
    opdock("run", "--net", net, *x, "--output", "../a/b", "--output", "x", "--output-dir", "out")
    assert np.load("out/..%2Fa%2Fb.npy").tolist() == [[1, 0, 3], [0, 5, 0]]
    assert np.array_equal(np.load("out/x.npy"), np.load("x.npy"))


def test_a_feed_replaces_what_the_init_net_made(opdock, write_net, x):
    fills = [("ConstantFill", [], [name], {"shape": [1], "value": 2.0}) for name in "xw"]
    init = write_net(*fills, path="init.json")
    net = write_net(("Mul", ["x", "w"], ["y"]))
    assert "2 -4 6 -8 10 -12" in opdock("run", "--init", init, "--net", net, *x).stdout


def test_converted_nets_run_alike(opdock, write_net, x):
    source = write_net(("Scale", ["x"], ["y"], {"scale": 0.5}))
    for target in ["net.pbtxt", "net.pb", "again.json"]:
        opdock("convert", source, target)
        assert "0.5 -1 1.5" in opdock("run", "--net", target, *x).stdout
        source = target


def test_a_link_or_a_pipe_is_written_through(opdock, write_net):
    source = write_net(("Relu", ["x"], ["y"]))
    Path("real.pb").touch()
    Path("link.pb").symlink_to("real.pb")
    opdock("convert", source, "link.pb")
    assert Path("link.pb").is_symlink()
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    opdock("convert", source, "pipe")
    assert os.read(reader, 100) == Path("real.pb").read_bytes() != b""
    os.close(reader)


def test_bench_reports_every_operator_and_a_trace(opdock, write_net, x):
    net = write_net(("Relu", ["x"], ["a"]), ("Exp", ["a"], ["y"]))
    options = "--seconds", 0, "--trace", "trace.json", "--no-rewrites"
    report = opdock.json("bench", "--net", net, *x, *options)
    assert report["median_ms"] > 0
    assert report["extra_bytes"] >= 24, "the plan's own memory counts"
    assert [row["type"] for row in report["operators"]] == ["Relu", "Exp"]
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {(event["name"], event["ph"]) for event in events} == {("Relu", "X"), ("Exp", "X")}


def test_inspect_shows_shapes_memory_and_fallbacks(opdock, x):
    Path("net.pbtxt").write_text('op { type: "Transpose" input: "x" output: "y" engine: "CUDNN" }')
    plan = opdock.json("inspect", "--net", "net.pbtxt", *x)
    assert plan["steps"][0]["outputs"][0]["shape"] == [3, 2]
    assert "'CUDNN' has no kernel" in plan["steps"][0]["fallback"]
    assert plan["peak_bytes"] == 24 + 64
    assert "float32[3, 2]" in opdock("inspect", "--net", "net.pbtxt", *x).stdout
    assert "CUDNN" in opdock.refuses("run", "--net", "net.pbtxt", *x, "--fallback", "fail")


def test_names_stay_text(opdock, write_net, x):
    net = write_net(("Relu", ["x"], ['a"];\\N&lt;\x1b[2J']))
    drawing = opdock("inspect", "--net", net, *x, "--dot").stdout
    assert r'label="a\"];\\N&amp;lt;\\x1b[2J\nfloat32[2, 3]"' in drawing
    assert "\x1b" not in opdock("run", "--net", net, *x).stdout


def test_bad_input_gets_its_cause(opdock, write_net, x):
    def refusal(*operators, more=()):
        return opdock.refuses("run", "--net", write_net(*operators), *x, *more)

    relu = ("Relu", ["x"], ["y"])
    assert "missing input" in refusal(("Add", ["x", "z"], ["y"]))
    assert "inner dimensions" in refusal(("MatMul", ["x", "x"], ["y"]))
    assert "4.0 TB" in refusal(("ConstantFill", [], ["y"], {"shape": [10**6, 10**6]}))
    megabytes = ("ConstantFill", [], ["y"], {"shape": [10**6]})
    assert "the limit is 1.5 MB" in refusal(megabytes, more=["--memory-limit", "1.5MB"])
    assert "not a shared object" in refusal(relu, more=["--plugin", "x.npy"])
    assert "'cuda:0' is not available" in refusal(relu, more=["--device", "cuda:0"])
    assert "cannot create the folder" in refusal(relu, more=["--output-dir", "x.npy/out"])
    init = write_net(("Fil", [], ["w"]), path="init.json")
    message = refusal(("Rleu", ["x"], ["a"]), ("Sofmax", ["a"], ["y"]), more=["--init", init])
    assert all(name in message for name in ["'Fil'", "'Rleu'", "'Relu'", "'Softmax'"])


def test_foreign_files_are_no_nets(opdock, x):
    Path("empty").touch()
    Path("prose").write_text("Dear reader,\n")
    for path, cause in [
        ("x.npy", "not a NetDef"),
        (opdock.program, "not a NetDef"),
        ("prose", "not a text NetDef: line 1"),
        ("empty", "no operators"),
        (".", "model.opdock: No such file"),
        ("nowhere", "No such file"),
    ]:
        assert cause in opdock.refuses("run", "--net", path)


def test_damaged_nets_never_crash(opdock, write_net, x):
    source = write_net(
        ("Reshape", ["x"], ["a", "old"], {"shape": [1, 1, 2, 3]}),
        ("XavierFill", [], ["w"], {"shape": [2, 1, 2, 2]}),
        ("Conv", ["a", "w"], ["b"], {"kernel": 2, "pad": 1, "stride": 1}),
        ("MaxPool", ["b"], ["c"], {"kernel": 2, "stride": 2, "legacy_pad": 3}),
        ("Slice", ["c"], ["d"], {"starts": [0, 1], "ends": [-1, 2]}),
        ("TopK", ["d"], ["y", "i"], {"k": 1, "axis": 2}),
    )
    opdock("convert", source, "net.pb")
    whole = Path("net.pb").read_bytes()
    draw = random.Random(1)
    statuses = set()
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole))] = draw.choice([0, 1, 2, 3, 97, 127, 255])
        Path("net.pb").write_bytes(damaged)
        command = [opdock.program, "run", "--net", "net.pb", *x]
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == 0 or done.stderr.startswith(b"opdock: "), done.stderr
        statuses.add(done.returncode)
    assert statuses == {0, 1}
