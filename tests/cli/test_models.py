"""Bundles, the exporter and minidb files. tests/data/record_minidb.py made the samples."""

import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

CHECKPOINT = Path(__file__).parents[1] / "data/checkpoint.minidb"
PREDICTOR = CHECKPOINT.with_name("predictor.minidb")
DTYPES = "float32 float64 float16 int8 int16 int32 int64 uint8 uint16 bool".split()
BLOBS = {d: (np.arange(6) - (0 if d[0] in "ub" else 2)).astype(d).reshape(2, 3) for d in DTYPES}
BLOBS.update(scalar=np.array(7, np.float32), empty=np.zeros((0, 3), np.float32))
FETCH_ALL = [word for name in BLOBS for word in ("--output", name)] + ["--output-dir", "."]
Y = [[10, 18], [-12, -46]]


def minidb(path, **more):
    return {"db": str(path), "db_type": "minidb", **more}


def records(path):
    data = path.read_bytes()
    while data:
        size = 8 + sum(struct.unpack_from("<ii", data))
        yield data[:size]
        data = data[size:]


def check_blobs():
    for name, expected in BLOBS.items():
        got = np.load(f"{name}.npy")
        assert got.dtype == expected.dtype and np.array_equal(got, expected), name


def predict(opdock, *model):
    assert opdock("run", *model, "--output-dir", ".").stderr == ""
    return np.load("y.npy").tolist()


def test_a_predictor_file_runs_and_exports(opdock, x):
    assert predict(opdock, "--model", PREDICTOR, *x) == Y
    assert "missing input" in opdock.refuses("run", "--model", PREDICTOR)
    model = opdock.json("describe", "--model", PREDICTOR)
    assert (model["net_type"], model["inputs"]) == ("dag", [{"name": "x", "shape": [1, 3]}])

    targets = "--bundle", "m.opdock", "--output-dir", "two"
    opdock("export", "--model", PREDICTOR, *x, *targets, "--metadata", "a=b=c")
    assert predict(opdock, "--model", "m.opdock", *x) == Y
    assert predict(opdock, "--net", "two/predict_net.pb", "--init", "two/init_net.pb", *x) == Y
    model = opdock.json("describe", "--model", "m.opdock")
    assert model["metadata"] == {"a": "b=c"}
    assert model["outputs"] == [{"name": "y", "dtype": "float32", "shape": [2, 2]}]

    again = "--bundle", "m.opdock", "--output", "h", "--net-type", "simple"
    opdock("export", "--model", "m.opdock", *again)
    model = opdock.json("describe", "--model", "m.opdock")
    assert (model["operators"], model["net_type"]) == (1, "simple")
    opdock("export", "--model", "m.opdock", status=2)
    assert "whole model" in opdock.refuses("run", "--net", PREDICTOR, "--init", "m.opdock")


def test_a_checkpoint_gives_the_weights_in_any_order(opdock, write_net):
    net = write_net(("Relu", ["scalar"], ["y"]))
    Path("reversed").write_bytes(b"".join(reversed(list(records(CHECKPOINT)))))
    for path in [CHECKPOINT, "reversed"]:
        opdock("run", "--net", net, "--init", path, *FETCH_ALL)
        check_blobs()
    assert "is a checkpoint" in opdock.refuses("run", "--net", CHECKPOINT)


def test_damaged_minidb_files_are_refused(opdock):
    net, b, w0, w1 = sorted(records(PREDICTOR), key=lambda record: record[8:])
    for parts, cause in [
        ([net, w0, w1, b[:-1]], "ends inside record 3"),
        ([net, w0, w1], "it lacks 'b'"),
        ([net, w0, b], "'w' has the shape [2, 3], and 4 elements"),
        ([net, w1, b], "leave a gap"),
        ([net, w0, w0, w1, b], "overlap"),
        ([net, w0, w1.replace(b"\x08\x02\x08\x03", b"\x08\x03\x08\x02"), b], "disagree"),
    ]:
        Path("damaged").write_bytes(b"".join(parts))
        assert cause in opdock.refuses("run", "--model", "damaged")


def tensor_file(tensor):
    """A minidb file whose blob w is this short TensorProto."""
    record = b"\x12\x06Tensor\x1a" + bytes([len(tensor)]) + tensor
    Path("file").write_bytes(struct.pack("<ii", 1, len(record)) + b"w" + record)
    return "--init", "file"


def test_every_encoding_of_a_minidb_tensor_is_read(opdock, write_net):
    net = "--net", write_net(("Copy", ["w"], ["y"]))
    two = b"\x08\x02"
    for tensor in [
        b"\x0a\x01\x02\x22\x02\x01\x02\x10\x02",  # packed dimensions and int32s
        two + b"\x10\x02\x20\x01\x20\x02",  # a field for each int32
        two + struct.pack("<BfBf", 0x1D, 1, 0x1D, 2),  # for each float
        two + b"\x10\x0d" + struct.pack("<BdBd", 0x49, 1, 0x49, 2),  # for each double
        two + b"\x78\x01\x6a\x04\x80\x3f\x00\x40",  # floats that are stored as bfloat16
    ]:
        assert predict(opdock, *net, *tensor_file(tensor)) == [1, 2]
    for tensor, cause in [
        (two + b"\x10\x02\x22\x02\x01\x82", "the blob 'w': a message is malformed"),
        (two + b"\x10\x02\x22\x03\x01\x02\x03", "more elements than it claims"),
        (two + b"\x78\x01\x6a\x03\x80\x3f\x00", "ends inside an element"),
    ]:
        assert cause in opdock.refuses("run", *net, *tensor_file(tensor))


def save_again(opdock, write_net):
    names = [*BLOBS, "words", "text"]
    save = write_net(("Save", names, [], minidb("saved", chunk_size=5)), path="save.json")
    load = write_net(("Load", [], names, minidb(CHECKPOINT)), path="load.json")
    for model in [("--init", CHECKPOINT), ("--init", load)]:
        assert "allow" in opdock.refuses("run", "--net", save, *model)
        assert not Path("saved").exists()
    opdock("run", "--net", save, "--init", load, "--allow-files")


def test_load_and_save_need_permission(opdock, write_net):
    save_again(opdock, write_net)
    net = write_net(("Load", [], [*BLOBS, "words"], minidb("saved")))
    opdock("run", "--net", net, "--allow-files", *FETCH_ALL)
    check_blobs()

    renamed = minidb("saved", strip_prefix="sca", add_prefix="pil", source_blob_names=["pillar"])
    assert predict(opdock, "--allow-files", "--net", write_net(("Load", [], ["y"], renamed))) == 7
    for outputs, settings, cause in [
        (["y"], minidb("saved"), "saved has no blob 'y'"),
        (["y"], minidb("nowhere"), "cannot open nowhere"),
        (["y"], minidb("saved", db_type="lmdb"), "only minidb"),
        ([], minidb("saved", load_all=1), "must name its outputs"),
    ]:
        net = write_net(("Load", [], outputs, settings))
        assert cause in opdock.refuses("run", "--net", net, "--allow-files")


@pytest.mark.skipif("OPDOCK_CAFFE2_PYTHON" not in os.environ, reason="needs Caffe2")
def test_caffe2_loads_what_save_writes(opdock, write_net):
    save_again(opdock, write_net)
    script = f"""
import numpy
from caffe2.python import core, workspace
workspace.RunOperatorOnce(core.CreateOperator("Load", [], [], **{minidb("saved", load_all=1)}))
assert workspace.FetchBlob("words").tolist() == [b"a", b"", b"ccc"]
for name in {list(BLOBS)}:
    numpy.save(name, workspace.FetchBlob(name))
"""
    subprocess.run([os.environ["OPDOCK_CAFFE2_PYTHON"], "-c", script], check=True)
    check_blobs()
