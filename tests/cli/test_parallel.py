"""Training on several devices, MPI ranks and Hogwild threads."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from launcher import BUILD, ENVIRONMENT, command_for, mpirun, needs_mpi

# Ten batches of 16, of which the last has fewer examples than four ranks need.
EXAMPLES = 147
TWO_EPOCHS = {"epochs": 2, "batch_size": 16, "rate": 0.05, "decay_per_epoch": 0.5}
MOMENTUM = {"type": "momentum_sgd", "momentum": 0.9, "weight_decay": 0.01}


def write_job(data, layers, optimizer=MOMENTUM, path="job.json", **schedule):
    job = {"data": data, "layers": layers, "loss": {"type": "SoftmaxWithLoss"}}
    job |= {"optimizer": optimizer, "schedule": TWO_EPOCHS | schedule}
    Path(path).write_text(json.dumps(job))
    return path


def write_table(columns, **features):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    Path("rows.csv").write_text("\n".join([",".join(columns), *rows]))
    return {"format": "csv", "train": "rows.csv", "test": "rows.csv", "features": features}


def dense_job(width=16, **changes):
    """The class is the brightest row of an image."""
    draw = np.random.default_rng(0)
    labels = draw.integers(0, 3, EXAMPLES)
    images = draw.random((EXAMPLES, 6, 6), np.float32)
    images[np.arange(EXAMPLES), labels] += 1
    np.savez("images.npz", data=images, labels=labels)
    files = {name: f"images.npz:{name}" for name in ("data", "labels")}
    layers = [{"type": "Conv", "size": 4, "kernel": 3}, {"type": "Tanh"}]
    layers += [{"type": "FC", "size": width}, {"type": "Tanh"}, {"type": "FC"}]
    return write_job({"format": "npz", "train": files, "test": files}, layers, **changes)


def sparse_job(second_table=None, **changes):
    """Two tables are looked up by the same ids. Momentum shows any row that is touched wrongly."""
    draw = np.random.default_rng(0)
    labels = draw.integers(0, 3, EXAMPLES)
    ids = [" ".join(map(str, 3 * draw.integers(0, 40, draw.integers(0, 5)) + y)) for y in labels]
    data = write_table({"ids": ids, "y": labels}, ids={"type": "id_list", "buckets": 200})
    table = {"type": "EmbeddingBag", "inputs": ["ids"], "size": 4}
    layers = [
        table | {"name": "first", "mode": "sum"},
        table | {"name": "second"} | (second_table or {"storage": "row_sparse"}),
        {"type": "Add", "inputs": ["first", "second"]},
        {"type": "FC"},
    ]
    return write_job(data | {"label": "y"}, layers, **changes)


def token_job():
    """The slices of a batch differ in their number of tokens."""
    lengths = np.random.default_rng(0).integers(1, 9, EXAMPLES)
    data = write_table(
        {"text": ["abcdefgh"[-n:] for n in lengths]}, text={"type": "sequence", "unit": "character"}
    )
    layers = [{"type": "Embedding", "size": 4}, {"type": "LSTM", "size": 4}, {"type": "FC"}]
    return write_job(data | {"task": "next_token"}, layers, MOMENTUM | {"clip_norm": 0.1})


def train(job, folder, *more):
    return ["train", job, "--output-dir", folder, "--threads", 1, *more]


def newest_checkpoint(folder):
    return max(Path(folder, "checkpoints").glob("*.checkpoint"), default=None)


def state_in(folder):
    """The parameters and the optimizer's state."""
    checkpoint = newest_checkpoint(folder)
    found = re.findall(r"(optimizer/(\w+)/\w+)", checkpoint.read_text("ascii", "replace"))
    blobs = sorted({"optimizer/iteration", *(blob for pair in found for blob in pair)})
    ops = [
        {"type": "cast_storage", "inputs": [blob], "outputs": [f"b{i}"], "args": {"stype": "dense"}}
        for i, blob in enumerate(blobs)
    ]
    Path("peek.json").write_text(json.dumps({"ops": ops}))
    peek = ["run", "--net", "peek.json", "--init", checkpoint, "--output-dir", "peek"]
    subprocess.run([os.environ["OPDOCK"], *peek], check=True, stdout=subprocess.DEVNULL)
    return {blob: np.load(f"peek/b{i}.npy") for i, blob in enumerate(blobs)}


def check_same_state(got_folder, expected_folder, tolerance=1e-5):
    got, expected = state_in(got_folder), state_in(expected_folder)
    assert got.keys() == expected.keys()
    assert len(got) > 2
    for name, value in expected.items():
        np.testing.assert_allclose(got[name], value, rtol=0, atol=tolerance, err_msg=name)


def check_like_one_process(opdock, job, report, *first_device):
    """Initial weights depend on the device, and the first one's count."""
    alone = opdock.json(*train(job, "alone", *first_device))
    assert state_in("alone")["optimizer/iteration"] == 20
    check_same_state("together", "alone")
    for key in ("loss", "accuracy", "test_loss"):
        got, expected = ([epoch[key] for epoch in r["epochs"]] for r in (report, alone))
        np.testing.assert_allclose(got, expected, rtol=1e-5)


@needs_mpi
@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("make_job", [dense_job, sparse_job])
def test_mpi_ranks_match_one_process(opdock, make_job, ranks):
    job = make_job()
    done = mpirun([train(job, "together", "--json", "--fallback", "fail")] * ranks)
    check_like_one_process(opdock, job, json.loads(done.stdout))


@pytest.mark.parametrize(
    ("make_job", "options"),
    [
        (lambda: dense_job(width=5000, rate=0.005), ["--net-type", "dag", "--threads", 2]),
        (lambda: sparse_job(optimizer={"type": "adam", "epsilon": 1e-3}), []),
        (token_job, []),
    ],
    ids=["two buckets in a DAG", "sparse", "tokens"],
)
def test_cpu_devices_match_one(opdock, make_job, options):
    job = make_job()
    arguments = ["train", job, "--output-dir", "together", "--devices", "cpu,cpu,cpu,cpu,cpu"]
    check_like_one_process(opdock, job, opdock.json(*arguments, *options))


def tuning_job(opdock, **schedule):
    """Its layer is an ONNX file, in which a convolution trains and a product gets an adapter."""
    opdock(*train(dense_job(epochs=1), "earlier"))
    opdock("export", "--model", "earlier", "--output", "tanh2", "--onnx", "earlier.onnx")
    data = json.loads(Path("job.json").read_text())["data"]
    layer = {"type": "Model", "file": "earlier.onnx", "train": "conv1_*", "lora": {"on": "fc1_w"}}
    schedule = {"warmup": 3, "rate": 0.01} | schedule
    return write_job(data, [layer, {"type": "FC"}], {"type": "adamw", "epsilon": 1e-3}, **schedule)


def check_same_scores(opdock, *folders):
    for folder in folders:
        opdock(
            "run",
            "--model",
            folder,
            "--input",
            "data=earlier/sample/data.npy",
            "--output-dir",
            f"{folder}/found",
        )
    np.testing.assert_allclose(
        *(np.load(f"{folder}/found/scores.npy") for folder in folders), atol=1e-5
    )


@needs_mpi
def test_ranks_that_accumulate_fine_tune_a_file_as_one_process_does(opdock):
    mpirun([train(tuning_job(opdock, accumulate=3), "together", "--fallback", "fail")] * 2)
    opdock(*train(tuning_job(opdock), "alone"))
    check_same_scores(opdock, "together", "alone")


def test_fine_tuning_resumes_exactly_unless_its_file_has_changed(opdock):
    job = tuning_job(opdock, accumulate=2)
    opdock(*train(job, "whole"))
    shutil.copytree("whole", "resumed")
    newest_checkpoint("resumed").unlink()
    opdock(*train(job, "resumed", "--resume"))
    assert Path("resumed/model.opdock").read_bytes() == Path("whole/model.opdock").read_bytes()
    opdock("export", "--model", "whole/tuned_model1.opdock", "--onnx", "earlier.onnx")
    done = subprocess.run(
        [os.environ["OPDOCK"], *map(str, train(job, "resumed", "--resume"))],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "cannot resume" in done.stderr


def test_sparse_gradients_accumulate(opdock):
    opdock(*train(sparse_job(accumulate=4), "together", "--fallback", "fail"))
    opdock(*train(sparse_job(), "alone"))
    check_same_state("together", "alone")


@pytest.mark.opencl
def test_opencl_and_cpu_devices_match_one(opdock):
    first = next(d for d in opdock.json("devices")["devices"] if d["name"].startswith("opencl"))
    if not first["available"]:
        pytest.skip(first["note"])
    job = sparse_job()
    report = opdock.json(*train(job, "together", "--devices", "opencl:0,cpu,opencl:0"))
    check_like_one_process(opdock, job, report, "--device", "opencl:0")


@pytest.fixture
def on_gpus(opdock, monkeypatch):
    """The arguments for some of three emulated GPUs, with the double for NCCL."""
    plugins = [BUILD / "lib/opdock/test-tools/cuda_emulated.so", BUILD / "tests/nccl_double.so"]
    if not all(plugin.exists() for plugin in plugins):
        pytest.skip("this build has no CUDA emulator")
    os.mkdir("nccl")
    settings = {"OPDOCK_EMULATOR_DEVICES": "3", "OPDOCK_EMULATOR_PEERS": "1-2"}
    for name, value in (settings | {"OPDOCK_NCCL_DOUBLE": "nccl"}).items():
        monkeypatch.setenv(name, value)
        monkeypatch.setitem(ENVIRONMENT, name, value)

    def arguments(*indices):
        devices = ",".join(f"emulated_cuda:{index}" for index in indices)
        return ["--plugin", plugins[0], "--plugin", plugins[1], "--devices", devices]

    return arguments


def nccl_calls(rank):
    lines = Path(f"nccl/rank{rank}.log").read_text().splitlines()
    return [line.split()[0] for line in lines if line.startswith("All")]


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["threads", pytest.param("mpirun", marks=needs_mpi)])
def test_gpus_exchange_by_nccl_and_a_table_on_the_cpu_does_not(opdock, on_gpus, launcher):
    job = sparse_job(second_table={"device": "cpu"})
    arguments = train(job, "together", "--json", "--fallback", "fail", *on_gpus(0, 2))
    done = mpirun([arguments] * 2) if launcher == "mpirun" else opdock(*arguments)
    check_like_one_process(opdock, job, json.loads(done.stdout), *on_gpus(0))
    assert nccl_calls(0) == nccl_calls(1) == ["AllReduce", "AllGather", "AllGather"] * 20


@pytest.mark.slow
def test_ranks_that_share_a_gpu_fall_back_to_the_hosts_memory(opdock, on_gpus):
    job = sparse_job()
    arguments = train(job, "together", "--json", *on_gpus(1, 1))
    done = opdock(*arguments)
    assert done.stderr.count("gradients go through the host's memory") == 1
    check_like_one_process(opdock, job, json.loads(done.stdout), *on_gpus(0))
    assert "two share" in opdock.refuses(*arguments, "--fallback", "fail")


@pytest.mark.slow
def test_an_error_of_nccl_on_one_gpu_fails_the_job(opdock, on_gpus):
    Path("nccl/fail-1-5").touch()
    assert "NCCL" in opdock.refuses(*train(sparse_job(), "together", *on_gpus(1, 2)))


def test_a_resume_gives_every_rank_the_momentum(opdock):
    opdock(*train(sparse_job(epochs=1), "together"))
    job = sparse_job()
    report = opdock.json(*train(job, "together", "--resume", "--devices", "cpu,cpu,cpu"))
    check_like_one_process(opdock, job, report)


def wait_for_checkpoint(process, folder):
    while newest_checkpoint(folder) is None:
        assert process.poll() is None, Path("log").read_text()
        time.sleep(0.01)


def children_of(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):  # it has just ended
            if f"\nPPid:\t{parent}\n" in status.read_text():
                yield int(status.parent.name)


def finish_and_compare(opdock, resume):
    """Ends an endless job two epochs after its checkpoint, and compares it with one in one go."""
    (step,) = state_in("together")["optimizer/iteration"]
    job = sparse_job(epochs=int(step) // 10 + 2)
    assert "resuming from" in resume(train(job, "together", "--resume")).stderr
    opdock(*train(job, "alone"))
    check_same_state("together", "alone")


@needs_mpi
@pytest.mark.slow
@pytest.mark.parametrize(
    ("fate", "message"),
    [(signal.SIGKILL, "exited on signal 9"), (signal.SIGSTOP, "a rank has not answered for 3 s")],
    ids=["killed", "frozen"],
)
def test_a_lost_mpi_rank_ends_the_job_which_then_resumes(opdock, fate, message):
    limit = 3 if fate == signal.SIGSTOP else 600
    arguments = train(sparse_job(epochs=10**6), "together", "--rank-timeout", limit)
    with open("log", "w") as log:
        job = subprocess.Popen(command_for([arguments] * 2), env=ENVIRONMENT, stderr=log)
    try:
        wait_for_checkpoint(job, "together")
        os.kill(max(children_of(job.pid)), fate)
        assert job.wait(timeout=60) != 0
    finally:
        job.terminate()
    assert message in Path("log").read_text()
    finish_and_compare(opdock, lambda arguments: mpirun([arguments] * 2))


def test_devices_stop_together_when_interrupted(opdock):
    devices = "--devices", "cpu,cpu"
    arguments = train(sparse_job(epochs=10**6), "together", *devices)
    with open("log", "w") as log:
        job = subprocess.Popen([opdock.program, *map(str, arguments)], stderr=log)
    try:
        wait_for_checkpoint(job, "together")
        job.send_signal(signal.SIGINT)
        assert job.wait(timeout=60) == 1
    finally:
        job.kill()
    assert f"--resume goes on from {newest_checkpoint('together')}" in Path("log").read_text()
    finish_and_compare(opdock, lambda arguments: opdock(*arguments, *devices))


@needs_mpi
def test_mpi_ranks_with_different_jobs_are_refused(opdock):
    jobs = dense_job(), dense_job(width=8, path="other.json")
    done = mpirun([train(job, "together") for job in jobs], succeeds=False)
    assert "rank 1 and rank 0 differ in their model or optimizer" in done.stderr


@needs_mpi
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ('"Tanh"', '"Sigmoid"'),
        ('"momentum": 0.9', '"momentum": 0.5'),
        ('"weight_decay": 0.01', '"weight_decay": 0.02'),
        ('"decay_per_epoch": 0.5', '"decay_per_epoch": 0.25'),
    ],
)
def test_mpi_ranks_with_different_settings_are_refused(opdock, ours, theirs):
    Path("other.json").write_text(Path(dense_job()).read_text().replace(ours, theirs))
    done = mpirun([train(job, "together") for job in ("job.json", "other.json")], succeeds=False)
    assert "rank 1 and rank 0 differ in their" in done.stderr
    assert theirs.split()[-1] in done.stderr
    assert not Path("together").exists()


@needs_mpi
def test_mpi_ranks_may_read_copies_of_a_job(opdock):
    job = json.loads(Path(token_job()).read_text())
    Path("copy.json").write_text(json.dumps(job, sort_keys=True, indent=1))
    mpirun([train(job, "together") for job in ("job.json", "copy.json")])


@needs_mpi
@pytest.mark.slow
def test_the_timeout_covers_a_rank_that_never_starts(opdock):
    command = command_for([train(dense_job(), "together", "--rank-timeout", 1)])
    command += [":", "-n", "1", "sleep", "120"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode != 0
    assert "a rank has not started in 5 s" in done.stderr


def test_the_failure_of_one_device_is_the_jobs(opdock):
    job = dense_job()
    assert "'abacus" in opdock.refuses(*train(job, "out", "--devices", "cpu,abacus:0"))
    Path("file").touch()
    assert "file/out" in opdock.refuses(*train(job, "file/out", "--devices", "cpu,cpu"))
    message = opdock.refuses(*train(sparse_job(rate=1e30), "out", "--devices", "cpu,cpu"))
    assert "the loss is" in message
    for wrong in (["--device", "cpu"], ["--hogwild", 2]):
        opdock(*train(job, "out", "--devices", "cpu,cpu", *wrong), status=2)


def disjoint_job(table, epochs):
    """No two examples share a weight, so the order of the steps within an epoch has no effect."""
    ids = np.arange(1000)
    data = write_table({"ids": ids, "y": ids % 3}, ids={"type": "id_list", "buckets": 2000})
    schedule = {"epochs": epochs, "batch_size": 3, "rate": 0.5}
    return write_job(data | {"label": "y"}, [{"type": "EmbeddingBag"} | table], **schedule)


@pytest.mark.parametrize("table", [{}, {"storage": "row_sparse"}, {"dtype": "float16"}], ids=str)
def test_hogwild_applies_every_batch_once_to_shared_state(opdock, table):
    opdock(*train(disjoint_job(table, epochs=1), "together", "--hogwild", 3))
    job = disjoint_job(table, epochs=3)
    report = opdock.json(*train(job, "together", "--hogwild", 3, "--resume"))
    alone = opdock.json(*train(job, "alone"))
    check_same_state("together", "alone", tolerance=0)
    losses = ([epoch["loss"] for epoch in r["epochs"]] for r in (report, alone))
    np.testing.assert_allclose(*losses, rtol=1e-9)


def test_hogwild_learns_dense_parameters(opdock):
    job = dense_job(optimizer={"type": "adagrad"}, epochs=6, batch_size=4, decay_per_epoch=1)
    assert opdock.json(*train(job, "together", "--hogwild", 2))["test_accuracy"] > 0.95
