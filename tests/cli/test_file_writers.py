"""What every command that writes a file keeps to."""

import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from jobs import contents_of, write_job


@pytest.fixture
def exports(write_net):
    """The arguments that export one of two models, which differ in both their nets."""

    def arguments(size):
        fill = "ConstantFill", [], [f"w{size}"], {"shape": [size], "value": 1.0}
        relu = "Relu", [f"w{size}"], ["y" * size]
        nets = "--init", write_net(fill, path="init.json"), "--net", write_net(relu)
        return "export", *nets, "--output-dir", "nets"

    return arguments


def visible(folder):
    return {name: data for name, data in contents_of(folder).items() if name[0] != "."}


@pytest.mark.parametrize(
    "name", ["out.onnx", "OUT.ONNX", "m.opdock", "m.pt", "m.tflite", "m.pb.gz"]
)
def test_a_net_is_not_written_under_another_formats_extension(opdock, write_net, name):
    assert "another format" in opdock.refuses("convert", write_net(("Relu", ["x"], ["y"])), name)
    assert not Path(name).exists()


def test_a_nets_own_and_unknown_extensions_are_taken(opdock, write_net):
    source = write_net(("Relu", ["x"], ["y"]))
    for name, start in {"a": b"\x12", "a.bin": b"\x12", "a.JSON": b"{", "a.txtpb": b"op"}.items():
        opdock("convert", source, name)
        assert Path(name).read_bytes().startswith(start)


def test_an_output_never_replaces_an_input(opdock, write_net):
    np.save("y.npy", np.float32([-1, 2]))
    run = "run", "--net", write_net(("Relu", ["x"], ["y"])), "--input", "x=y.npy"
    assert "would replace the input" in opdock.refuses(*run, "--output-dir", ".")
    assert np.load("y.npy").tolist() == [-1, 2]


def test_nor_is_a_bundle_or_a_table(opdock):
    opdock("train", write_job())
    for command in [
        ("export", "--model", "out/job/model.opdock", "--bundle", "m.onnx"),
        ("export", "--model", "out/job", "--onnx", "out/job/model.opdock"),
        ("predict", "out/job", "data.csv", "--output", "rows.parquet"),
        ("predict", "out/job", "data.csv", "--output", "out/job/features.json"),
    ]:
        assert "another format" in opdock.refuses(*command)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444], ids=oct)
def test_a_replaced_file_keeps_its_mode_and_owners(opdock, exports, mode):
    commands = exports(1), ("convert", "net.json", "nets/other.pb")
    owners = (12345, 23456) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for command in commands:
        opdock(*command)
    for file in Path("nets").iterdir():
        os.chown(file, *owners)
        file.chmod(mode)
    for command in commands:
        opdock(*command)
    found = [file.stat() for file in Path("nets").iterdir()]
    assert [(s.st_mode & 0o777, s.st_uid, s.st_gid) for s in found] == [(mode, *owners)] * 3


def test_a_replaced_file_keeps_its_access_list(opdock, write_net):
    # The owner and one more user may read; the group, whose bits show the mask, may not.
    entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    Path("net.pb").touch()
    try:
        os.setxattr("net.pb", "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no access lists")
    opdock("convert", write_net(("Relu", ["x"], ["y"])), "net.pb")
    assert os.getxattr("net.pb", "system.posix_acl_access") == access


def predict_from_pipe(opdock, name, *launcher):
    """Starts a prediction, and returns once it has its temporary file and waits for its data."""
    os.mkfifo(name)
    command = [*launcher, opdock.program, "predict", "out/job", name, "--output", f"{name}.csv"]
    return subprocess.Popen(command), open(name, "w")


@pytest.mark.slow
def test_two_containers_do_not_share_a_temporary_name(opdock):
    container = "unshare", "--map-root-user", "--pid", "--fork"
    if not shutil.which("unshare") or subprocess.run([*container, "true"]).returncode != 0:
        pytest.skip("needs a process namespace")
    opdock("train", write_job())
    lines = Path("data.csv").read_text().splitlines(keepends=True)
    started = {rows: predict_from_pipe(opdock, f"in{rows}", *container) for rows in (3, 7)}
    for rows, (process, pipe) in started.items():
        with pipe:
            pipe.writelines(lines[: 1 + rows])
        process.wait()
    assert [len(Path(f"in{rows}.csv").read_text().split()) for rows in started] == [4, 8]


def test_a_job_leaves_the_temporary_file_of_a_living_writer(opdock):
    opdock("train", write_job())
    process, pipe = predict_from_pipe(opdock, "rows")
    with pipe:
        opdock("train", "job.json", "--output-dir", ".")
        pipe.write(Path("data.csv").read_text())
    assert process.wait() == 0 and len(Path("rows.csv").read_text().split()) == 61


def test_two_nets_that_find_no_room_leave_the_old_ones(opdock, write_net, exports):
    opdock(*exports(1))
    old, command = contents_of("nets"), exports(2)
    write_net(("Relu", ["w2"], ["y" * 5000]))
    assert "nets/predict_net.pb" in opdock.with_file_limit(4000, *command).stderr
    assert contents_of("nets") == old


@pytest.mark.slow
def test_two_nets_are_both_old_or_both_new_after_a_kill(opdock, exports, watched):
    opdock(*exports(2))
    new = visible("nets")
    for step in range(1, 100):
        opdock(*exports(1))
        old = contents_of("nets")
        assert len(old) == 2
        status = watched(*exports(2), KILL_AT_RENAME=step)
        Path("nets").rename("moved")
        assert visible("moved") in (old, new)
        Path("moved").rename("nets")
        if status != -signal.SIGKILL:
            break
    assert (status, contents_of("nets")) == (0, new)


def test_one_of_several_files_is_written_through_a_link(opdock, exports):
    Path("nets").mkdir()
    Path("real.pb").touch()
    Path("nets/init_net.pb").symlink_to("../real.pb")
    opdock(*exports(1))
    assert Path("nets/init_net.pb").is_symlink()
    opdock("run", "--net", "nets/predict_net.pb", "--init", "real.pb")


def test_a_new_plugin_is_whole_or_absent(opdock):
    assert opdock.with_file_limit(1000, "new-plugin", "mine").returncode == 1
    opdock("new-plugin", "mine")


def test_outputs_that_find_no_room_leave_all_the_old_ones(opdock, write_net):
    def run(size):
        fills = [
            ("ConstantFill", [], [y], {"shape": [n]}) for y, n in [("a", size), ("b", size**2)]
        ]
        return "run", "--net", write_net(*fills), "--output-dir", "results"

    opdock(*run(2))
    old = contents_of("results")
    assert "results/b.npy" in opdock.with_file_limit(4000, *run(100)).stderr
    assert contents_of("results") == old
