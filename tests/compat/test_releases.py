"""What was written or stored for a release works with today's build. No folder here ever changes.

A release's folder holds only what that release has added or changed, and is laid over a copy of the
one before. Its commands.json has command lines, to be run in order with the plugins built. Each may
give its exit `status`, a part of its `json` or its `text`, and the `files` that it writes.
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
HERE = Path(__file__).parent
RELEASES = ["v1", "v2"]
OPDOCK = Path(os.environ["OPDOCK"])
LIBRARIES = OPDOCK.parents[1] / "lib"
C = ["cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror"]
CPP = ["c++", "-std=c++20"]

each_release = pytest.mark.parametrize("release", RELEASES)


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def build_program(compiler, source, *libraries):
    search = "-Iinclude", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}"
    run(*compiler, *search, f"programs/{source}", *libraries, "-lopdock", "-o", "program")
    return "./program"


def lay_out(folder, releases):
    for release in releases:
        shutil.copytree(HERE / release, folder, dirs_exist_ok=True)
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        v1 = lay_out(tmp_path_factory.mktemp("v1"), ["v1"])
        patch.chdir(v1)
        run(*C, "-Iinclude", "-fPIC", "-c", "programs/c_plugin.c", "-o", "c_plugin.o")
        run("cc", "-shared", "c_plugin.o", "-o", "v1_c.so")
        options = "-Iinclude", "-shared", "-fPIC"
        script = "-Wl,--version-script=programs/plugin.map"
        run(*CPP, *options, script, "programs/cpp_plugin.cpp", "-o", "v1_cpp.so")
        v2 = lay_out(tmp_path_factory.mktemp("v2"), RELEASES)
        patch.chdir(v2)
        run(*C, *options, "programs/formats_plugin.c", "-o", "v2_formats.so")
    return {"v1": v1, "v2": v2}


@pytest.fixture
def release():
    return "v1"


@pytest.fixture(autouse=True)
def in_its_folder(folders, release, monkeypatch):
    monkeypatch.chdir(folders[release])


@each_release
def test_no_file_has_changed(release):
    """A file is added with its line from sha256sum."""
    lines = Path("SHA256SUMS").read_text().splitlines()
    found = {
        str(file.relative_to(HERE / release)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in (HERE / release).rglob("*")
        if file.is_file() and file.name != "SHA256SUMS" and file.suffix != ".pyc"
    }
    assert found == dict(line.split()[::-1] for line in lines)


@each_release
def test_the_sources_compile_with_todays_headers():
    today = shutil.copytree(ROOT / "sdk/include/opdock", "today/opdock")
    for header in ["host/embed/embed.h*", "pserver/*/*.h", "train/embed/train.h"]:
        for file in ROOT.glob(header):
            shutil.copy(file, today)
    assert set(os.listdir("include/opdock")) <= set(os.listdir(today))
    run("cc", "-std=c99", "-Itoday", "-fsyntax-only", *Path("programs").glob("*.c"))
    run(*CPP, "-Itoday", "-fsyntax-only", *Path("programs").glob("*.cpp"))


def test_a_c_program():
    run(build_program(C, "embed.c"))


def test_a_cpp_program():
    run(build_program(["c++", "-std=c++17"], "embed.cpp", "c_plugin.o"))


@pytest.mark.parametrize("release", ["v2"])
def test_a_program_that_serves_raw_columns_and_keeps_state():
    run(build_program(C, "serve.c"))


@pytest.mark.parametrize("release", ["v2"])
def test_a_tuner_goes_on_from_its_checkpoint():
    program = build_program(C, "tune.c", "-lopdock_train")
    assert run(program, "tuner/step-3.checkpoint") == "6 1.011\n"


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


@each_release
def test_the_command_lines():
    for command in json.loads(Path("commands.json").read_text()):
        print("opdock", command["run"])
        output = run(OPDOCK, *shlex.split(command["run"]), status=command.get("status", 0))
        assert "json" not in command or holds(json.loads(output), command["json"]), output
        assert re.search(command.get("text", ""), output), output
        for path, array in command.get("files", {}).items():
            assert Path(path).stat().st_size > 0
            if array is not None:
                np.testing.assert_allclose(np.load(path), array, rtol=1e-3, atol=1e-6)


@each_release
def test_no_option_is_gone():
    for command, options in json.loads(Path("options.json").read_text()).items():
        offered = re.findall(r"--[\w-]+", run(OPDOCK, command, "--help"))
        assert set(options.split()) <= set(offered), command


@each_release
def test_no_operator_or_attribute_is_gone():
    listing = json.loads(run(OPDOCK, "ops", "--json"))["operators"]
    offered = {op["name"]: {entry["name"] for entry in op["attributes"]} for op in listing}
    for line in Path("operators.txt").read_text().splitlines():
        name, *attributes = line.split()
        assert name in offered and set(attributes) <= offered[name], line
