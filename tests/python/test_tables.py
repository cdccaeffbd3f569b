"""Tables in training and in prediction, and a bundle that takes raw columns."""

import datetime
import decimal
import json
import pickle
import shutil
import subprocess
from pathlib import Path

import clicks
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opdock

pytestmark = pytest.mark.filterwarnings("ignore::opdock.OpdockWarning")


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def arrow(frame, **types):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    for name, kind in types.items():
        table = table.set_column(table.column_names.index(name), name, table[name].cast(kind))
    return table


def parquet(frame):
    frame.set_index(frame.index * 2).to_parquet("clicks.parquet", row_group_size=70)
    return pq.ParquetFile("clicks.parquet").iter_batches(50)


def sliced(frame):
    return arrow(pd.concat([frame[:3], frame], ignore_index=True)).slice(3)


TABLES = {
    "pandas": lambda f: f,
    "reordered": lambda f: f[f.columns[::-1]].assign(day=datetime.date(2020, 1, 1)),
    "upper_case": lambda f: f.rename(columns=str.upper),
    "nullable": lambda f: f.astype({"age": "Int64", "user": "category", "city": "string"}),
    "arrow": arrow,
    "sliced": sliced,
    "chunks": lambda f: pa.Table.from_batches(arrow(f, age=pa.int16()).to_batches(10)),
    "views": lambda f: arrow(f, title=pa.string_view(), tags=pa.large_list(pa.large_string())),
    "dictionary": lambda f: arrow(f, city=pa.dictionary(pa.int8(), pa.string())),
    "decimal": lambda f: arrow(f, age=pa.decimal128(20, 2), user=pa.decimal128(22, 1)),
    "lists": lambda f: f.to_dict("list"),
    "arrays": lambda f: {name: column.to_numpy() for name, column in f.items()},
    "records": records,
    "mixed_case": lambda f: records(f[:9]) + records(f[9:].rename(columns=str.title)),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a model that has read a CSV file, new rows, and `predict`'s scores for them."""
    folder = tmp_path_factory.mktemp("trained")
    clicks.frame().to_csv(folder / "train.csv", index=False)
    data = {"format": "csv", "train": folder / "train.csv"}
    opdock.train(clicks.job(data), output_dir=folder / "model")
    new = clicks.frame(60, seed=1, users=25).drop(columns="clicked")
    new.at[0, "seen"], new.at[1, "tags"] = [3, 500], ["new", "b"]
    new.to_csv(folder / "new.csv", index=False)
    return folder / "model", new, opdock.predict(folder / "model", folder / "new.csv")["scores"]


@pytest.mark.parametrize("kind", [*TABLES, "parquet", "frames"])
def test_any_table_trains_the_model_that_its_csv_file_does(trained, kind):
    others = {"parquet": parquet, "frames": lambda f: [f[:150], f[150:][f.columns[::-1]]]}
    opdock.train(clicks.job(), (TABLES | others)[kind](clicks.frame()), output_dir="model")
    _, new, scores = trained
    assert_array_equal(opdock.predict("model", new)["scores"], scores)


@pytest.mark.parametrize("kind", TABLES)
def test_the_bundle_alone_predicts_from_any_table(trained, kind):
    folder, new, scores = trained
    model = opdock.Model(shutil.copy(folder / "model.opdock", "alone.opdock"))
    assert_allclose(model.predict(TABLES[kind](new))["scores"], scores, atol=1e-6)
    assert_array_equal(opdock.predict(folder, TABLES[kind](new))["scores"], scores)


def test_one_record_after_another(trained):
    folder, new, scores = trained
    model = pickle.loads(pickle.dumps(opdock.Model(folder)))
    assert model.columns == list(new)
    got = [model.predict(record)["scores"][0] for record in records(new)]
    assert_allclose(got, scores, atol=1e-6)
    assert model.predict(new[:0])["scores"].shape == (0, 2)
    spelled = records(new)[1] | {"tags": "new|B", "age": decimal.Decimal(int(new.age[1]))}
    assert_allclose(model.predict(spelled)["scores"][0], scores[1], atol=1e-6)
    assert_array_equal(opdock.predict(folder, new)["probability"], scores[:, 1])


def test_the_inputs_themselves_can_still_be_fed(trained):
    model = opdock.Model(trained[0])
    sample = {port.name: np.load(trained[0] / f"sample/{port.name}.npy") for port in model.inputs}
    assert_array_equal(model.predict(sample)["class"], np.load(trained[0] / "sample/label.npy"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda f: f.drop(columns=["age", "tags"]),
            "lacks these of the model's columns: age, tags",
        ),
        (lambda f: f.assign(age="old"), "'column/age', row 0: 'old' is not a finite number"),
        (lambda f: f.assign(age=np.inf), "row 0: inf is not a finite"),
        (lambda f: f.assign(seen="1 x"), "'x' is not an id"),
        (lambda f: f.assign(user=f.tags), "'user' takes one value for each row"),
        (lambda f: f.assign(time=pd.Timestamp(0)), "'time' holds a .*convert it"),
        (lambda f: arrow(f.assign(time=pd.Timestamp(0))), "'time' holds dates or times"),
        (lambda f: f.to_dict("list") | {"user": [1]}, "'age' has 60 rows, but 'user' has 1"),
    ],
)
def test_bad_columns_are_named_and_the_model_goes_on(trained, change, message):
    folder, new, scores = trained
    model = opdock.Model(folder)
    with pytest.raises(opdock.Error, match=message):
        model.predict(change(new))
    assert_allclose(model.predict(new)["scores"], scores, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="user"), "the table has no column 'user'"),
        (lambda f: f.assign(user=f.tags), "row 0: column 'user': it holds lists"),
        (lambda f: f.assign(clicked=f.clicked.where(f.index != 9)), "row 9: .*label is missing"),
        (lambda f: f.assign(time=pd.Timestamp(0)), "'time' holds a"),
        (lambda f: f.assign(user=2.0**60), "is a rounded number"),
        (lambda f: f.assign(seen=2.0**60), "rounds long ids"),
        (lambda f: "clicks.parquet", "is a path"),
        (lambda f: [f, f.drop(columns="age")], "from row 400 on has the columns"),
        (lambda f: f[:0], "has no examples"),
    ],
)
def test_a_bad_table_is_refused_before_training(change, message):
    with pytest.raises((opdock.Error, TypeError), match=message):
        opdock.train(clicks.job(), change(clicks.frame()), output_dir="model")
    assert not Path("model").exists()


LINEAR = {"layers": [{"type": "FC"}], "schedule": clicks.schedule(20)}


def test_a_lone_array_is_standardized():
    x = np.random.default_rng(0).normal([1e4, -50], [300, 0.01], (200, 2))
    table = {"a": x[:, 0], "b": x[:, 1], "clicked": x[:, 1] > -50}
    features = {"data": {"type": "dense", "standardize": True}}
    opdock.train(clicks.job({"features": features}, **LINEAR), table, output_dir="model")
    assert np.mean(opdock.Model("model").predict(x)["class"] == table["clicked"]) > 0.95


@pytest.mark.parametrize("dtype", [float, int])
def test_a_model_of_arrays_finds_a_frames_columns_by_name(dtype):
    x = pd.DataFrame(np.random.default_rng(0).integers(-9, 9, (100, 3)), columns=list("abc"))
    x, y = x.astype(dtype), x.a > x.c
    job = clicks.job(**LINEAR) | {"data": {}}
    result = opdock.train(job, (x, y), test=(x[list("cab")], y), output_dir="model")
    assert result["test_accuracy"] > 0.9
    scores = opdock.predict("model", x.to_numpy())["scores"]
    assert_array_equal(opdock.predict("model", x[list("cba")].assign(d=0))["scores"], scores)
    assert_allclose(opdock.Model("model").predict(x[list("cba")])["scores"], scores, atol=1e-6)
    job["schedule"] = clicks.schedule(1, 0)
    opdock.train(job, (x[list("cba")], y), start_from="model", output_dir="again")
    assert_array_equal(opdock.predict("again", x)["scores"], scores)
    with pytest.raises(opdock.Error, match="its columns are"):
        opdock.train(job | {"start_from": "model"}, (x[list("cba")], y))
    with pytest.raises(ValueError, match="lacks these .*: b"):
        opdock.predict("model", x.rename(columns={"b": "d"}))


@pytest.mark.parametrize("task", ["classes", "next_token"])
def test_sequences_from_raw_text(task):
    texts = ["abc ab", "", "Cab", "abcabcabcabc", "ä"]
    feature = {"type": "sequence", "unit": "character", "max_length": 8, "lower_case": True}
    label = {"label": "y"} if task == "classes" else {}
    layers = [{"type": "Embedding", "size": 4}, {"type": "GRU", "size": 4}, {"type": "FC"}]
    job = clicks.job(layers=layers) | {"data": {"task": task, "features": {"t": feature}, **label}}
    opdock.train(job, {"t": texts[:4], "y": [0, 1, 0, 1]}, output_dir="model")
    expected = opdock.predict("model", {"t": texts})
    model = opdock.Model("model", outputs=["scores", "t", "t_lengths"])
    got = model.predict(texts)
    if task == "classes":
        assert_allclose(got["scores"], expected["scores"], atol=1e-6)
    else:
        assert_array_equal(got["t_lengths"], expected["tokens"])
        assert got["t"][:, 2].tolist() == [0, 5, 3, 4, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "cell",
    [
        "é|it's|😀",
        json.dumps(["é", "it's", None, "😀"]),
        str(["é", "it's", "😀"]),
        str(np.array(["é", "it's", "😀"])),
        ascii(["é", "it's", "😀"]),
        "[é, it's, NULL, 😀]",
    ],
)
def test_lists_of_strings_as_programs_print_them(cell):
    job = clicks.job(
        {"features": {"t": {"type": "category_list"}}}, layers=[{"type": "EmbeddingBag"}]
    )
    opdock.train(job, {"t": [cell, "[]"], "clicked": [0, 1]}, output_dir="model")
    assert json.loads(Path("model/features.json").read_text())["features"] == [["it's", "é", "😀"]]


def test_a_cell_means_the_same_whatever_its_neighbours_are():
    cells = ["1|20", [1, 20], "[ 1 20]", "[ 1. 20.]", np.array([1, 20]), None]
    job = clicks.job(
        {"features": {"t": {"type": "category_list"}}}, layers=[{"type": "EmbeddingBag"}]
    )
    opdock.train(job, {"t": cells, "clicked": [0, 1] * 3}, output_dir="model")
    assert json.loads(Path("model/features.json").read_text())["features"] == [["1", "20"]]
    got = opdock.Model("model", outputs="t").predict([{"t": cell} for cell in cells])
    assert got["t"].tolist() == [0, 1] * 5


FRACTIONS = [0.1, 9.5, 1.234, 70]


@pytest.mark.parametrize(
    "column",
    [
        FRACTIONS,
        np.float32(FRACTIONS),
        list(np.float32(FRACTIONS)),
        pd.Series(FRACTIONS, dtype="Float32"),
        pd.Series(FRACTIONS, dtype="float32[pyarrow]"),
        pd.Series(FRACTIONS, dtype="float32").astype("category"),
        pa.array(FRACTIONS, pa.float32()),
        [decimal.Decimal(f"{number:.4f}") for number in FRACTIONS],
        pa.array([decimal.Decimal(f"{number:.4f}") for number in FRACTIONS]),
        ["0,1", "9,5", "1,234", "70"],
    ],
)
def test_a_number_is_the_same_in_any_container_even_with_decimal_commas(column):
    features = {"x": {"type": "dense", "columns": "c"}, "c": {"type": "category"}}
    bag = {"type": "EmbeddingBag", "name": "bag", "inputs": ["c"]}
    layers = [bag, {"type": "Concat", "inputs": ["x", "bag"]}, {"type": "FC"}]
    job = clicks.job({"features": features, "decimal": ","}, layers=layers)
    table = {"c": column, "clicked": [0, 1, 0, 1]}
    for given in [table, pa.table(table)] if isinstance(column, pa.Array) else [table]:
        opdock.train(job, given, output_dir="model")
        model = opdock.Model("model", outputs=["x", "c", "scores"])
        got = model.predict(given)
        assert_array_equal(got["x"][:, 0], np.float32(FRACTIONS))
        assert got["c"].tolist() == model.predict({"c": FRACTIONS})["c"].tolist() == [0, 2, 1, 3]
        assert_allclose(opdock.predict("model", given)["scores"], got["scores"], atol=1e-6)
    assert model.predict({"c": "1.990"})["x"] == 1990


@pytest.mark.parametrize(("tables", "tolerance"), [("int8", 0.003), ("int4", 0.05)])
@pytest.mark.parametrize("bag", [{}, {"storage": "row_sparse"}, {"dtype": "float16", "size": 32}])
def test_quantized_tables_keep_the_columns_and_nearly_the_scores(tables, tolerance, bag):
    frame = clicks.frame()
    opdock.train(clicks.job(bag=bag), frame, output_dir="model")
    export = "export", "--model", "model", "--tables", tables, "--bundle", "model/small.opdock"
    subprocess.run([opdock.command(), *export], check=True, capture_output=True)
    small = opdock.Model("model/small.opdock").predict(frame)["scores"]
    assert 0 < np.abs(small - opdock.Model("model").predict(frame)["scores"]).max() < tolerance
    assert Path("model/small.opdock").stat().st_size < Path("model/model.opdock").stat().st_size
    assert_allclose(opdock.predict("model/small.opdock", frame)["scores"], small, atol=1e-6)


def test_the_command_recognises_parquet():
    clicks.frame().to_parquet("clicks.parquet")
    with pytest.raises(opdock.Error, match="the file is Parquet.*iter_batches"):
        opdock.train(clicks.job({"format": "csv", "train": "clicks.parquet"}))
