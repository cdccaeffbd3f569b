import gzip
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from jobs import saved

ROOT = Path(__file__).parents[2]
MATRIX = np.array([[0, 2, 0], [0, 0, 0], [1, 0, 3]], np.float32)
TEXT = "".join(
    f"__label__{kind} the {first} {second} was here\n"
    for _ in range(20)
    for kind, first, second in [("up", "a", "b"), ("down", "b", "a"), ("größer", "c", "c")]
)
LIBSVM = "+1 1:0.5 7:1\n-1 2:1.5 7:1\n10 3:2\n" * 20


def write_job(data, layers, optimizer=None):
    job = {
        "data": {"train": "data.txt", "test": "data.txt", **data},
        "layers": layers,
        "loss": {"type": "SoftmaxWithLoss"},
        "optimizer": optimizer or {"type": "adagrad"},
        "schedule": {"epochs": 15, "batch_size": 8, "rate": 0.2},
    }
    Path("job.json").write_text(json.dumps(job))
    return "job.json"


def text_job(optimizer=None, **embedding):
    layers = [{"type": "EmbeddingBag", "size": 8, **embedding}, {"type": "FC"}]
    return write_job({"format": "text", "word_ngrams": 2, "buckets": 997}, layers, optimizer)


def libsvm_job():
    return write_job({"format": "libsvm"}, [{"type": "FC"}])


def weights_from(opdock, job, contents):
    Path("data.txt").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    report = opdock.json("train", job, "--output-dir", "model", "--fallback", "fail")
    assert report["test_accuracy"] == 1
    return Path("model/init_net.pb").read_bytes()


def check_export(opdock):
    samples = [file for file in Path("model/sample").iterdir() if file.stem != "label"]
    feeds = [f"--input={file.stem}={file}" for file in samples]
    model = "--init", "model/init_net.pb", "--net", "model/predict_net.pb"
    opdock("run", *model, *feeds, "--output-dir", "got", "--fallback", "fail")
    assert np.array_equal(np.load("got/class.npy"), np.load("model/sample/label.npy"))
    return Path("model/classes.txt").read_text().split()


@pytest.mark.parametrize("compressed", [True, False])
def test_scipy_matrices_go_in_and_come_out(opdock, write_net, compressed):
    scipy.sparse.save_npz("a.npz", scipy.sparse.csr_matrix(MATRIX), compressed)
    np.save("b.npy", np.ones((3, 2), np.float32))
    net = write_net(("dot", ["a", "b"], ["rows"], {"transpose_a": 1}), ("Copy", ["a"], ["same"]))
    opdock("run", "--net", net, "--input", "a=a.npz", "--input", "b=b.npy", "--output-dir", "out")
    assert np.array_equal(scipy.sparse.load_npz("out/same.npz").toarray(), MATRIX)
    rows = np.load("out/rows.npz")
    assert (rows["format"], rows["indices"].tolist()) == (b"row_sparse", [0, 1, 2])
    assert rows["data"].tolist() == [[1, 1], [2, 2], [3, 3]]

    net = write_net(("Negative", ["rows"], ["y"]))
    shown = opdock("inspect", "--net", net, "--input", "rows=out/rows.npz")
    assert "cast_storage" in shown.stdout
    assert "'rows' is made dense" in shown.stdout and "warning" in shown.stderr


def test_bad_archives_get_their_cause(opdock, write_net):
    run = "run", "--net", write_net(("Copy", ["a"], ["y"])), "--input", "a=a.npz"
    scipy.sparse.save_npz("a.npz", scipy.sparse.csc_matrix(MATRIX))
    assert "tocsr()" in opdock.refuses(*run)
    np.savez("a.npz", x=MATRIX)
    assert "no array 'format'" in opdock.refuses(*run)
    np.savez("a.npz", format="row_sparse", shape=[3, 3], indices=[2, 0], data=MATRIX[:2])
    assert "a.npz: the row index 0 at position 1" in opdock.refuses(*run)
    np.savez("a.npz", format="csr", shape=[3, 3], indices=[0], data=[1.0], indptr=[0, 1])
    assert "'indptr' should have the shape [4]" in opdock.refuses(*run)
    Path("a.npz").write_bytes(Path("a.npz").read_bytes()[:200])
    assert "truncated" in opdock.refuses(*run)


def test_a_line_of_text_has_an_id_for_each_word_and_pair(opdock):
    ones = {"init": {"type": "ConstantFill", "value": 1}, "train": False}
    count = {"type": "EmbeddingBag", "size": 1, "mode": "sum", **ones}
    layers = [count, {"type": "SpatialBN", "name": "ids", "momentum": 0}, {"type": "FC"}]
    Path("data.txt").write_text(TEXT)
    opdock("train", write_job({"format": "text", "word_ngrams": 2, "buckets": 997}, layers))
    # Five words and the end mark, and the five pairs.
    assert saved(opdock, "ids_mean", "ids_var") == [pytest.approx(11), pytest.approx(0, abs=1e-4)]


def test_labelled_text_trains_and_exports(opdock):
    clean = weights_from(opdock, text_job(), TEXT)
    assert check_export(opdock) == ["down", "größer", "up"]
    weights_from(opdock, text_job(storage="row_sparse"), TEXT)
    check_export(opdock)
    for variant in [
        "\ufeff" + TEXT.replace("\n", " \r\n\r\n").replace(" the", "\tthe"),
        TEXT.replace("\n", "\r").rstrip(),
        TEXT.replace(" was", "\u00a0was"),
        gzip.compress(TEXT.encode()),
    ]:
        assert weights_from(opdock, text_job(), variant) == clean


@pytest.mark.parametrize("lazy", [True, False])
@pytest.mark.parametrize("kind", ["sgd", "momentum_sgd", "adam", "rmsprop", "ftrl"])
def test_no_optimizer_densifies(opdock, kind, lazy):
    optimizer = {"type": kind, "lazy_update": lazy, "weight_decay": 1e-5}
    weights_from(opdock, text_job(optimizer, storage="row_sparse", mode="sum"), TEXT)


def test_parameters_that_are_not_finite_are_not_exported(opdock):
    Path("data.txt").write_text(TEXT)
    job = text_job({"type": "adam", "epsilon": 0, "lazy_update": False})
    Path(job).write_text(Path(job).read_text().replace('"batch_size": 8', '"batch_size": 60'))
    assert "NaN or infinity in 'embedding1_table'" in opdock.refuses("train", job)


def test_libsvm_trains_and_exports(opdock):
    clean = weights_from(opdock, libsvm_job(), LIBSVM)
    assert check_export(opdock) == ["-1", "1", "10"]
    messy = "# a title\r\n" + "1.0 qid:3 7:+1 1:5e-1 # first\r\n\n-1\t2:1.5 7:1#x\n10 3:2 \n" * 20
    assert weights_from(opdock, libsvm_job(), messy) == clean


@pytest.mark.parametrize(
    ("job", "contents", "cause"),
    [
        (text_job, b"__label__a x\n\nplain words\n", "data.txt:3: the line has no word"),
        (text_job, b"__label__a __label__b x\n", "data.txt:1: the line has two labels"),
        (text_job, TEXT.encode("utf-16"), "UTF-16"),
        (text_job, b"", "no examples"),
        (libsvm_job, b"1 1:1\n1 2:1,5\n", "data.txt:2: '2:1,5' should be an index"),
        (libsvm_job, b"1 1:nan\n", "a finite number"),
        (libsvm_job, b"1 4:1 4:2\n", "the index 4 stands twice"),
        (libsvm_job, b"1:1 2:1\n", "should start with one label"),
        (libsvm_job, b"1 99999999999:1\n", "not below the limit"),
    ],
)
def test_a_bad_line_is_located(opdock, job, contents, cause):
    Path("data.txt").write_bytes(contents)
    assert cause in opdock.refuses("train", job())


@pytest.mark.real_data
@pytest.mark.skipif(not Path("/usr/share/wordnet").exists(), reason="needs Debian's wordnet-base")
def test_the_wordnet_example_reaches_its_accuracy(opdock):
    subprocess.run([ROOT / "scripts/prepare-wordnet", "out/wordnet-data"], check=True)
    sets = [Path(f"out/wordnet-data/{name}.txt") for name in ("train", "test")]
    assert [file.read_bytes().count(b"\n") for file in sets] == [105_894, 11_765]
    Path("examples").mkdir()
    Path("examples/job.json").write_text((ROOT / "examples/wordnet.json").read_text())
    assert opdock.json("train", "examples/job.json", "--fallback", "fail")["test_accuracy"] >= 0.76
    assert len(Path("out/job/classes.txt").read_text().split()) == 45
