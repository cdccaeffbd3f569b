"""What was written or stored for version 1 works with today's build. Nothing in v1/ ever changes.

v1/commands.json has command lines, to be run in order in a copy of v1/ with its plugins built. Each
may give its exit `status`, a part of its `json` or its `text`, and the `files` that it writes.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
V1 = Path(__file__).parent / "v1"
OPDOCK = Path(os.environ["OPDOCK"])
LIBRARIES = OPDOCK.parents[1] / "lib"
C = ["cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror"]
CPP = ["c++", "-std=c++20"]
COMMANDS = json.loads((V1 / "commands.json").read_text())
OPTIONS = json.loads((V1 / "options.json").read_text())


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def build_program(compiler, source, *libraries):
    search = "-Iinclude", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}"
    run(*compiler, *search, f"programs/{source}", *libraries, "-lopdock", "-o", "program")
    return "./program"


@pytest.fixture(scope="module", autouse=True)
def copy_with_plugins(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shutil.copytree(V1, tmp_path_factory.mktemp("compat") / "v1"))
        run(*C, "-Iinclude", "-fPIC", "-c", "programs/c_plugin.c", "-o", "c_plugin.o")
        run("cc", "-shared", "c_plugin.o", "-o", "v1_c.so")
        options = "-Iinclude", "-shared", "-fPIC", "-Wl,--version-script=programs/plugin.map"
        run(*CPP, *options, "programs/cpp_plugin.cpp", "-o", "v1_cpp.so")
        yield


def test_no_file_has_changed():
    """Later versions get folders of their own. A file is added with its line from sha256sum."""
    recorded = dict(line.split()[::-1] for line in (V1 / "SHA256SUMS").read_text().splitlines())
    found = {
        str(file.relative_to(V1)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in V1.rglob("*")
        if file.is_file() and file.name != "SHA256SUMS" and file.suffix != ".pyc"
    }
    assert found == recorded


def test_the_sources_compile_with_todays_headers():
    today = shutil.copytree(ROOT / "sdk/include/opdock", "today/opdock")
    for header in ["host/embed/embed.h*", "pserver/*/*.h"]:
        for file in ROOT.glob(header):
            shutil.copy(file, today)
    assert set(os.listdir("include/opdock")) <= set(os.listdir(today))
    run("cc", "-std=c99", "-Itoday", "-fsyntax-only", *Path("programs").glob("*.c"))
    run(*CPP, "-Itoday", "-fsyntax-only", *Path("programs").glob("*.cpp"))


def test_a_c_program():
    run(build_program(C, "embed.c"))


def test_a_cpp_program():
    run(build_program(["c++", "-std=c++17"], "embed.cpp", "c_plugin.o"))


def test_an_optimizer_goes_on_from_its_state():
    run(build_program(C, "optimizer.c", "-lopdock_optimizer"))


@pytest.mark.skipif(not (LIBRARIES / "opdock/pserver.so").exists(), reason="this build has no gRPC")
@pytest.mark.parametrize(
    ("checkpoints", "printed"), [("empty", "1: 1 2 2 2\n"), ("server", "0: 1 2 1 0\n")]
)
def test_a_client_and_a_servers_checkpoint(checkpoints, printed):
    client = build_program(C, "client.c", "-lopdock_pserver")
    command = [OPDOCK, "pserver", "--json", "--checkpoint-dir", checkpoints]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            (started,) = json.loads(server.stdout.readline())["servers"]
            assert run(client, started["address"]) == printed
        finally:
            server.terminate()


def holds(actual, expected):
    """An object may have gained keys, and a list objects. The word NUMBER stands for any."""
    if isinstance(expected, dict):
        return all(key in actual and holds(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list) and expected and isinstance(expected[0], dict):
        return all(any(holds(item, wanted) for item in actual) for wanted in expected)
    if isinstance(expected, float):
        return actual == pytest.approx(expected, rel=1e-3)
    return isinstance(actual, (int, float)) if expected == "NUMBER" else actual == expected


def test_the_comparison_tells_growth_from_change():
    old = {"rows": [{"name": "a", "ms": "NUMBER"}], "loss": 0.5}
    assert holds({"rows": [{"name": "b"}, {"name": "a", "ms": 3}], "loss": 0.50001, "new": 1}, old)
    assert not holds({"rows": [{"name": "a", "ms": "3"}], "loss": 0.5}, old)
    assert not holds({"rows": [{"name": "a", "ms": 3}], "loss": 0.51}, old)
    assert not holds({"rows": [{"name": "a", "ms": 3}]}, old)


def test_the_command_lines():
    for command in COMMANDS:
        print("opdock", command["run"])
        output = run(OPDOCK, *shlex.split(command["run"]), status=command.get("status", 0))
        assert "json" not in command or holds(json.loads(output), command["json"]), output
        assert re.search(command.get("text", ""), output), output
        for path, array in command.get("files", {}).items():
            assert Path(path).stat().st_size > 0
            if array is not None:
                np.testing.assert_allclose(np.load(path), array, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("command", OPTIONS)
def test_no_option_is_gone(command):
    offered = re.findall(r"--[\w-]+", run(OPDOCK, command, "--help"))
    assert set(OPTIONS[command].split()) <= set(offered)


def test_no_operator_or_attribute_is_gone():
    listing = json.loads(run(OPDOCK, "ops", "--json"))["operators"]
    offered = {op["name"]: {entry["name"] for entry in op["attributes"]} for op in listing}
    for line in Path("operators.txt").read_text().splitlines():
        name, *attributes = line.split()
        assert name in offered and set(attributes) <= offered[name], line
