"""Living in somebody else's process: threads, signals, fork, other libraries, and exit."""

import importlib.util
import itertools
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import opdock


def when_running(flags, action):
    def wait():
        while flags[0] == 0:
            time.sleep(0.001)
        action()

    thread = threading.Thread(target=wait)
    thread.start()
    return thread


def test_python_runs_meanwhile_and_the_input_is_no_copy(plugin):
    flags = np.zeros(2, np.int32)
    thread = when_running(flags, lambda: flags.put(1, 42))
    assert opdock.ops.Handshake(flags) == 42
    thread.join()


def test_naming_the_cpu_waits_for_no_other_run(plugin):
    flags = np.zeros(2, np.int32)
    thread = when_running(flags, lambda: flags.put(1, opdock.ops.Abs(-3.0, device="cpu")))
    assert opdock.ops.Handshake(flags) == 3
    thread.join()


def test_ctrl_c_interrupts_a_run(plugin):
    net, flags = opdock.Net(), np.zeros(2, np.int32)
    net.add("tests::Handshake", "flags", "answer")
    session = opdock.Session(net)
    thread = when_running(flags, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        session.run({"flags": flags})
    thread.join()
    assert session.run({"flags": np.int32([0, 7])}) == {"answer": 7}


def test_ctrl_c_interrupts_a_run_after_brief_ones(plugin):
    for _ in range(5):
        assert opdock.ops.Handshake(np.int32([0, 7])) == 7
    flags = np.zeros(2, np.int32)
    thread = when_running(flags, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        opdock.ops.Handshake(flags)
    thread.join()


def test_ctrl_c_still_wakes_python_after_a_run():
    opdock.ops.Relu([1.0])
    reading, writing = os.pipe()
    main = threading.get_ident()
    threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        os.read(reading, 1)
    os.close(reading)
    os.close(writing)


def test_a_programs_own_handler_lets_the_run_finish(plugin):
    def interrupt_and_answer():
        os.kill(os.getpid(), signal.SIGINT)
        flags[1] = 5

    flags, seen = np.zeros(2, np.int32), []
    previous = signal.signal(signal.SIGINT, lambda *_: seen.append(True))
    try:
        thread = when_running(flags, interrupt_and_answer)
        assert opdock.ops.Handshake(flags) == 5
        thread.join()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert seen == [True]


def test_settings(python):
    program = """
        import opdock
        before = opdock.ops.Relu([1.0])
        opdock.configure(threads=3, memory_limit=1 << 20)
        try:
            opdock.ops.ConstantFill(shape=[1 << 20])
        except opdock.OutOfMemoryError:
            print(opdock.threads(), before, opdock.ops.Relu(before))
    """
    assert python(program) == "3 [1.] [1.]"


def test_a_plugin_reaches_what_is_older_than_the_settings(python):
    program = """
        import os, opdock
        net, workspace = opdock.Net(), opdock.Workspace()
        opdock.configure(threads=1)
        opdock.load_plugin(os.environ["OPDOCK_TEST_PLUGIN"])
        net.add("Cube", "x", "y")
        print(opdock.Session(net, workspace).run({"x": 2.0})["y"])
    """
    assert python(program) == "8.0"


def test_files_need_permission(python):
    save = "opdock.ops.Save([1.0], db='saved', db_type='minidb')"
    with pytest.raises(opdock.Error, match="file"):
        eval(save)
    python(f"import opdock; opdock.configure(allow_files=True); {save}")
    assert Path("saved").exists()


def test_a_child_of_fork_goes_on(python):
    program = """
        import multiprocessing, warnings, numpy as np, opdock
        warnings.simplefilter("ignore", DeprecationWarning)
        opdock.configure(threads=2)
        def work(_):
            x = np.ones((256, 256), "f")
            return float(opdock.ops.MatMul(x, x).sum()), float(opdock.ops.UniformFill(shape=[]))
        results = [work(0)]
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            results += pool.map(work, range(3), 1)
        print({total for total, _ in results}, len({draw for _, draw in results}))
    """
    assert python(program) == "{16777216.0} 4"


def test_exit_with_work_in_progress(python):
    program = """
        import threading, numpy as np, opdock
        kept, started = opdock.ops.Relu([1.0]), threading.Barrier(4)
        def work():
            x = np.ones((64, 64), "f")
            started.wait()
            while True:
                opdock.ops.MatMul(x, x)
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
        print(opdock.ops.Relu(kept))
    """
    assert python(program) == "[1.]"


def test_loading_a_plugin_while_others_run(python):
    program = """
        import os, threading, opdock
        done = threading.Event()
        def work():
            for length in range(1, 10**9):
                assert opdock.ops.Negative([1.0] * (length % 50)).sum() == -(length % 50)
                if done.is_set():
                    return
        for _ in range(3):
            threading.Thread(target=work).start()
        try:
            opdock.load_plugin(os.environ["OPDOCK_TEST_PLUGIN"])
        finally:
            done.set()
        print(opdock.ops.Cube(2.0))
    """
    assert python(program) == "8.0"


USES = {
    "opdock": "opdock.Net.load('net.pb'); assert opdock.ops.Relu([2.0]) == 2",
    "torch": "assert torch.ones(99, 99).mm(torch.ones(99, 99))[0, 0] == 99",
    "onnx": "onnx.checker.check_model(onnx.load('model.onnx'))",
    "onnxruntime": "assert onnxruntime.InferenceSession('model.onnx').run([], {'x': [2]})[0] == 2",
}
# Between them, these put opdock in every position, and before and after each of the others.
ORDERS = [("torch", "onnx", "onnxruntime", "opdock"), ("opdock", "onnxruntime", "onnx", "torch")]
ORDERS += [("onnx", "opdock", "torch", "onnxruntime"), ("onnxruntime", "torch", "opdock", "onnx")]
if os.environ.get("OPDOCK_LARGE_TESTS"):
    ORDERS = list(itertools.permutations(USES))


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_sharing_a_process(python, order):
    for module in order:
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"{module} is not installed")
    from onnx import parser, save

    text = '<ir_version: 8, opset_import: ["" : 13]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    save(parser.parse_model(text), "model.onnx")
    net = opdock.Net()
    net.add("Relu", "x", "y")
    net.save("net.pb")
    lines = [f"import {module}; {USES[module]}" for module in order]
    assert python("\n".join([*lines, *USES.values(), "print('done')"])) == "done"


def test_a_plugin_in_an_installed_package(python, tmp_path):
    (tmp_path / "cubes").mkdir()
    shutil.copy(os.environ["OPDOCK_TEST_PLUGIN"], tmp_path / "cubes")
    information = tmp_path / "cubes-1.dist-info"
    information.mkdir()
    (information / "METADATA").write_text("Name: cubes\nVersion: 1\n")
    (information / "entry_points.txt").write_text("[opdock.plugins]\ncubes = cubes\nlost = gone\n")
    program = """
        import subprocess, sys, warnings, opdock
        with warnings.catch_warnings(record=True) as caught:
            print(opdock.ops.Cube(3.0), "'gone'" in str(caught[0].message))
        line = [sys.executable, "-B", "-m", "opdock", "ops", "tests::Cube"]
        print("third power" in subprocess.run(line, capture_output=True, text=True).stdout)
    """
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    assert python(program, PYTHONPATH=path).split() == ["27.0", "True", "True"]
