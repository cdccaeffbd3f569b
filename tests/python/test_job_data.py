"""What Python tells about data files."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opdock

ROWS = "y,a,b\n" + "up,0,2\nno,0,1\n" * 20


def job(**data):
    return {
        "data": {"format": "csv", "train": "data.csv", "label": "y", **data},
        "layers": [{"type": "FC"}],
        "loss": {"type": "SoftmaxWithLoss"},
        "optimizer": {"type": "sgd"},
        "schedule": {"epochs": 3, "batch_size": 8, "rate": 0.1},
    }


def test_a_row_of_empty_cells_keeps_its_place():
    Path("data.csv").write_text(ROWS)
    opdock.train(job(), output_dir="model")
    Path("new.csv").write_text("a,b\n0,2\n,\n0,1\n")
    with pytest.warns(opdock.OpdockWarning, match="1 row of empty cells, on line 3"):
        got = opdock.predict("model", "new.csv")
    assert_array_equal(got["scores"][::2], opdock.predict("model", "data.csv")["scores"][:2])
    assert np.isnan(got["scores"][1]).all()
    assert (got["class"][1], got["class_name"][1]) == (-1, None)


def test_unknown_categories_are_counted():
    Path("data.csv").write_text(ROWS)
    layers = [{"type": "EmbeddingBag", "size": 2}, {"type": "FC"}]
    opdock.train(job(features={"b": {"type": "category"}}) | {"layers": layers}, output_dir="model")
    Path("new.csv").write_text("b\n7\n2\n8\n")
    with pytest.warns(opdock.OpdockWarning, match="column 'b' has 2 unknown categories"):
        opdock.predict("model", "new.csv")


@pytest.mark.parametrize("cache_mb", [0, 32])
@pytest.mark.parametrize("changed", [ROWS.replace("up,0,2", "no,0,2", 1), ROWS[:50], "y\n?\n" * 99])
def test_data_that_is_rewritten_during_a_run_is_refused(cache_mb, changed):
    Path("data.csv").write_text(ROWS)
    with pytest.raises(opdock.Error, match="data.csv has changed since training began"):
        opdock.train(
            job(cache_mb=cache_mb),
            output_dir="model",
            on_report=lambda _: Path("data.csv").write_text(changed),
        )
    assert not Path("model/model.opdock").exists()


@pytest.mark.parametrize("cache_mb", [0, 32])
@pytest.mark.parametrize("size", [20, 40])
def test_so_are_arrays(cache_mb, size):
    np.save("x.npy", np.ones((40, 2), np.float32))
    np.save("y.npy", np.arange(40) % 2)
    data = {"format": "npy", "train": {"data": "x.npy", "labels": "y.npy"}, "cache_mb": cache_mb}
    with pytest.raises(opdock.Error, match="y.npy has changed since training began"):
        opdock.train(
            job() | {"data": data},
            output_dir="model",
            on_report=lambda _: np.save("y.npy", np.zeros(size, np.int64)),
        )


@pytest.mark.parametrize("cache_mb", [0, 32])
def test_data_may_be_touched_and_appended_to(cache_mb):
    def append(_report):
        os.utime("data.csv")
        with open("data.csv", "a") as file:
            file.write("new,5,5\n")

    for folder, on_report in ("quiet", None), ("busy", append):
        Path("data.csv").write_text(ROWS)
        opdock.train(job(cache_mb=cache_mb), output_dir=folder, on_report=on_report)
    assert Path("busy/init_net.pb").read_bytes() == Path("quiet/init_net.pb").read_bytes()
