import json
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from jobs import LAYERS, checkpoints, saved, table, text_of, weights, write_job

# All kinds of state: moments, counters, random streams, a sparse table and a float16 one.
STATEFUL = {
    "layers": [
        {**LAYERS[0], "storage": "row_sparse"},
        {**LAYERS[1], "dtype": "float16"},
        LAYERS[2],
        {"type": "FC", "size": 64},
        {"type": "SpatialBN"},
        {"type": "Dropout", "ratio": 0.3},
        {"type": "FC"},
    ],
    "optimizer": {"type": "adam", "clip_norm": 1},
}


def start(opdock, *options):
    command = [opdock.program, "train", "job.json", "--resume", "--report-interval", "1", *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def logged(folder):
    lines = Path(folder, "metrics.jsonl").read_text().splitlines()
    return [(row["step"], row["loss"]) for row in map(json.loads, lines)]


def test_adagrad_goes_on_in_a_new_process(opdock):
    w = {"name": "w", "shape": [1], "init": {"type": "ConstantFill", "value": 10}}
    job = write_job(
        "label,gradient\n1,3\n1,4\n",
        {"features": None, "task": "numbers", "shuffle": False},
        {"epochs": 1, "batch_size": 1, "rate": 1},
        layers=[{"type": "Mul", "name": "only", "parameters": [w]}],
        loss={"type": "DotProduct"},
        optimizer={"type": "adagrad", "epsilon": 0},
        checkpoints={"every_steps": 1},
    )
    opdock("train", job)
    checkpoints()[-1].unlink()
    assert saved(opdock, "only_w", "optimizer/only_w/moment") == [9, 9]
    assert "resuming from" in opdock("train", job, "--resume").stderr
    assert saved(opdock, "only_w", "optimizer/only_w/moment") == [pytest.approx(8.2), 25]


@pytest.mark.slow
def test_50_kills_change_nothing(opdock):
    schedule = {"epochs": 40, "rate": 0.01}
    job = write_job(schedule=schedule, checkpoints={"every_steps": 1}, **STATEFUL)
    opdock("train", job, "--output-dir", "unbroken", "--report-interval", 1)
    draw = random.Random(0)
    kills = torn_writes = 0
    while kills < 50 or torn_writes == 0:
        with start(opdock) as process:
            for _ in range(draw.randrange(5)):
                process.stderr.readline()
            time.sleep(draw.random() / 500)
            process.kill()
        if process.returncode == 0:  # it outran the signal to the very end
            assert weights() == weights("unbroken")
            for file in checkpoints():
                file.unlink()
            continue
        assert process.returncode == -signal.SIGKILL
        kills += 1
        torn_writes += any(Path("out/job/checkpoints").glob(".*.part"))
    opdock("train", job, "--resume", "--report-interval", 1)
    assert weights() == weights("unbroken")
    assert logged("out/job") == logged("unbroken")
    assert len(list(Path("out/job/checkpoints").iterdir())) == 3


def test_ctrl_c_saves_first(opdock):
    job = write_job(schedule={"epochs": 10**6}, checkpoints={"every_epochs": 0}, **STATEFUL)
    with start(opdock) as process:
        process.stderr.readline()
        assert "another job is writing" in opdock.refuses("train", job)
        process.send_signal(signal.SIGINT)
        assert "interrupted; --resume goes on from" in process.stderr.read()
    assert (process.returncode, len(checkpoints())) == (1, 1)
    write_job(schedule={"epochs": logged("out/job")[-1][0] // 8 + 2}, **STATEFUL)
    opdock("train", job, "--resume")
    opdock("train", Path(job).rename("other.json"), "--output-dir", "unbroken")
    assert logged("out/job")[-1] == logged("unbroken")[-1]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-1] + b"\x55"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(opdock, damage):
    job = write_job(**STATEFUL)
    opdock("train", job, "--resume")
    unbroken, (*_, before, newest) = weights(), checkpoints()
    newest.write_bytes(damage(newest.read_bytes()))
    messages = opdock("train", job, "--resume").stderr
    assert f"{newest} is damaged" in messages and f"resuming from {before}" in messages
    assert weights() == unbroken


def test_a_write_that_finds_no_room_leaves_the_last_checkpoint(opdock):
    opdock("train", write_job(schedule={"epochs": 1}, checkpoints={"keep": 1}, **STATEFUL))
    (good,) = checkpoints()
    contents = good.read_bytes()

    job = write_job(checkpoints={"keep": 1}, **STATEFUL)
    done = opdock.with_file_limit(len(contents) // 2, "train", job, "--resume")
    assert done.returncode == 1 and "the checkpoint" in done.stderr
    assert list(good.parent.iterdir()) == [good] and good.read_bytes() == contents


def test_only_the_same_job_resumes_and_a_new_start_loses_nothing(opdock):
    opdock("train", write_job())
    for changes, cause in [
        ({"seed": 1}, "another seed"),
        ({"contents": text_of(table(59))}, "other data"),
        ({"contents": text_of(table()).replace("\n1,", "\n-2,")}, "features or classes"),
        ({"layers": [*LAYERS, {"type": "Tanh"}]}, "other layers"),
        ({"optimizer": {"type": "adam"}}, "another model or optimizer"),
    ]:
        assert cause in opdock.refuses("train", write_job(**changes), "--resume")
    earlier = [file.read_bytes() for file in checkpoints()]
    opdock("train", write_job(seed=1))
    assert [file.read_bytes() for file in checkpoints("out/job/previous/1")] == earlier
