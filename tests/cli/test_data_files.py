"""Data files that are easily misread: quotes, headers, delimiters, digits, spaces and packing."""

import csv
import gzip
import io
import json
import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from jobs import FEATURES, table, text_of, weights, write_job

VERSION_1 = Path(__file__).parents[1] / "data/version_1_features"
BAG = [{"type": "EmbeddingBag", "inputs": ["t"], "size": 2}, {"type": "FC"}]
LINEAR = [{"type": "FC"}]
SPACES = [chr(c) for c in (0x85, 0xA0, 0x1680, 0x2003, 0x2009, 0x2028, 0x202F, 0x205F, 0x3000)]


def text_job(contents, **data):
    """A label y and a text t."""
    section = {"label": "y", "features": {"t": {"type": "text", "buckets": 64}}, **data}
    return write_job(contents, section, layers=BAG)


def lines_job(contents, kind="text", **data):
    section = {"format": kind, "label": None, "features": None, **data}
    if kind == "libsvm":
        return write_job(contents, section, layers=LINEAR)
    return write_job(
        contents, {"buckets": 64, **section}, layers=[{"type": "EmbeddingBag", "size": 2}, *LINEAR]
    )


def classes():
    return Path("out/job/classes.txt").read_text().splitlines()


def predict(opdock, contents, *options):
    """The rows, and the warnings."""
    Path("new").write_text(contents)
    done = opdock("predict", "out/job", "new", *options)
    return list(csv.DictReader(io.StringIO(done.stdout))), done.stderr


def examples_in(opdock, job):
    changed = json.loads(Path(job).read_text())
    changed["schedule"].update(epochs=1, batch_size=1)
    Path(job).write_text(json.dumps(changed))
    return opdock.json("train", job)["epochs"][0]["step"]


SWALLOWING = [
    ["y", "t"],
    ["up", '"so it begins'],
    ["down", "plain words"],
    ["down", 'a screen of 27"'],
    ["up", "last one"],
]


@pytest.mark.parametrize("delimiter", ["\t", "|", "::", ",", ";"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_quotes_never_swallow_rows(opdock, delimiter, end):
    contents = text_of(SWALLOWING, delimiter, end)
    message = opdock.refuses("train", text_job(contents, format="tsv"))
    assert "data.csv:2: quotes join this line and the next 2" in message
    assert examples_in(opdock, text_job(contents, quotes=False)) == 4
    assert examples_in(opdock, text_job(contents, quotes=True)) == 2


def test_quotes_swallow_no_rows_to_predict_for(opdock):
    opdock("train", text_job("y\tt\nup\ta\ndown\tb\n", format="tsv"))
    Path("new").write_text(text_of([row[1:] for row in SWALLOWING]))
    assert "new:2: quotes join" in opdock.refuses("predict", "out/job", "new")
    assert len(predict(opdock, 't\n"Yes", she said\n27"\n')[0]) == 2


def test_quotes_that_enclose_lines_still_do(opdock):
    assert examples_in(opdock, text_job('y\tt\nup\t"a\tb\nc"\ndown\t"d\n"\nup\t"e" f\n')) == 3
    # A comma with a space after it is prose.
    warnings = opdock("train", text_job('y,t\nup,"Hello\nyes, well"\ndown,no\n')).stderr
    assert "1 record whose quotes join lines that look like rows, on line 2" in warnings


@pytest.mark.parametrize(
    ("cells", "missing", "expected"),
    [
        (["20240311", "20240312"], None, [-1, 1]),
        (["1700000000000001", "1700000000000003"], None, [-1, 1]),
        (["59,9139001", "59,9139003"], None, [-1, 1]),
        (["20240311", "NA"], 20240312, [-1, 1]),
        (["20240311", "NA", "20240312"], "mean", [-1, 0, 1]),
        (["0.3", "0.30000000000000004"], None, [0, 0]),
    ],
)
def test_standardize_keeps_all_digits(opdock, cells, missing, expected):
    feature = {"type": "dense", "standardize": True, **({"missing": missing} if missing else {})}
    contents = "y;x\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))
    layers = [{"type": "Copy", "name": "seen", "tags": ["output"]}, *LINEAR]
    opdock("train", write_job(contents, {"label": "y", "features": {"x": feature}}, layers=layers))
    rows, _ = predict(opdock, contents)
    assert [float(row["seen"]) for row in rows] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "training", "first", "last"),
    [
        ("text", "__label__a red\n__label__b blue\n", "red", "blue"),
        ("libsvm", "1 1:1\n2 2:1\n", "1:1", "2:1"),
    ],
)
def test_each_line_gets_a_prediction(opdock, kind, training, first, last):
    opdock("train", lines_job(training, kind))
    two, _ = predict(opdock, f"{first}\n{last}\n")
    five, _ = predict(opdock, f"\n{first}\n\n \r\n{last}")
    assert len(five) == 5 and [five[1], five[4]] == two and five[0] == five[2] == five[3]


def test_each_row_gets_a_row_of_predictions(opdock):
    training = "a,b,y\n0,2,big\n,,\n0,0.1,small\n"
    warnings = opdock("train", write_job(training, {"label": "y", "features": None}, layers=LINEAR))
    assert "data.csv has 1 row of empty cells, on line 3" in warnings.stderr
    two, _ = predict(opdock, "a,b\n0,2\n0,0.1\n")
    for size in "1", "256":
        rows, warnings = predict(opdock, "a,b\n0,2\n,\n\n0,0.1\n", "--batch-size", size)
        assert rows == [two[0], {"class": "", "score": "", "probability_small": ""}, two[1]]
        assert "1 row of empty cells, on line 3" in warnings
        assert "1 blank line, on line 4" in warnings


def test_in_a_lone_column_each_line_is_a_row(opdock):
    opdock("train", text_job("y,t\nup,red\ndown,blue\n"))
    rows, _ = predict(opdock, "t\nred\n\nt\nblue\n", "--keep", "t")
    assert [row["t"] for row in rows] == ["red", "", "t", "blue"]
    amounts = {"label": "y", "features": None, "task": "numbers"}
    loss = {"type": "SquaredL2Distance"}
    opdock("train", write_job("x,y\n1,2\n", amounts, layers=LINEAR, loss=loss))
    assert [bool(row["prediction"]) for row in predict(opdock, "x\n1\n\n2\n")[0]] == [1, 0, 1]


def test_a_row_of_numbers_is_no_header(opdock):
    job = write_job("0,1\n0,1\n1,0\n0,1\n", {"label": "1", "features": None}, layers=LINEAR)
    assert examples_in(opdock, job) == 3


def test_what_is_left_out_is_counted_for_each_column(opdock):
    sequence = {"type": "sequence", "unit": "word", "max_length": 2}
    features = {"t": {"type": "category"}, "u": {"type": "category"}, "s": sequence}
    features["ids"] = {"type": "id_list"}
    header = "y,t,u,s,ids\n"
    Path("test.csv").write_text(header + "up,new,b,one,1\n")
    job = text_job(header + "up,a,b,one two three,1\ndown,a,b,one,2\n", features=features)
    Path(job).write_text(Path(job).read_text().replace('"test": "data.csv"', '"test": "test.csv"'))
    warnings = opdock("train", job).stderr
    assert "data.csv: column 's' has 1 cut sequence, on line 2" in warnings
    assert "test.csv: column 't' has 1 unknown category, on line 2" in warnings

    new = header + ",a,,one one one,1\n,x,z,one two one,3 2 9\n,x,b,four,\n"
    _, warnings = predict(opdock, new, "--batch-size", "1")
    assert [line.split("new: ")[1].split(";")[0] for line in warnings.splitlines()] == [
        "column 't' has 2 unknown categories, the first on line 3",
        "column 'u' has 1 unknown category, on line 3",
        "column 's' has 1 unknown token, on line 4",
        "column 's' has 2 cut sequences, the first on line 2",
        "column 'ids' has 2 unknown ids, the first on line 3",
    ]
    assert predict(opdock, header + ",a,b,one,1\n")[1] == ""
    opdock("train", lines_job("1 1:1\n2 2:1\n", "libsvm"))
    assert "has 2 unknown indices" in predict(opdock, "1:1 3:1 7:1\n")[1]


def test_a_signed_number_is_no_formula(opdock):
    numbers = ["+4712345678", "-3", "+1.5", "-1,5", "-1e-05", "+2E+3", "+47 123 45 678", "-5%", "-"]
    formulas = ["=1", "+A1", "-1+2", "+1e", "-e5", "-1e5e5", "@x", "+1|cmd", "-SUM(1)"]
    opdock("train", text_job("y,t\nup,a\ndown,b\n"))
    ids = "id;t\n" + "".join(f"{cell};a\n" for cell in numbers + formulas)
    rows, _ = predict(opdock, ids, "--keep", "id")
    assert [row["id"] for row in rows] == numbers + [f"'{cell}" for cell in formulas]


def test_a_job_can_name_the_columns(opdock):
    header, *rows = table()
    opdock("train", write_job())
    clean = weights()
    expected, _ = predict(opdock, text_of(table()))
    quoted = [[*row[:4], f'"{row[4]}"'] for row in rows]
    for lines, keys, delimiter, end in [
        (rows, {}, ",", "\n"),
        (rows, {}, ", ", "\n\n"),
        (rows, {"format": "tsv"}, "\t", "\r\n"),
        (rows, {"delimiter": "::"}, "::", "\n"),
        (quoted, {"delimiter": "::"}, "::", "\n"),
        ([["", *row] for row in quoted], {"delimiter": " "}, "  \t ", " \n"),
    ]:
        contents = text_of(lines, delimiter, end)
        opdock("train", write_job(contents, {"columns": header, **keys}))
        assert weights() == clean, contents
        assert predict(opdock, contents)[0] == expected
        unlabelled = [[*row[:-5], *row[-4:]] for row in lines]
        assert predict(opdock, text_of(unlabelled, delimiter, end))[0] == expected
    assert predict(opdock, text_of([header[::-1], *(r[::-1] for r in quoted)], " "))[0] == expected

    opdock("train", write_job(text_of(table(), "::")))
    assert weights() == clean
    numbered = {
        "x": {**FEATURES["x"], "columns": ["2", "3"]},
        "colour": {"type": "category", "column": "4"},
        "tags": {"type": "id_list", "column": "5"},
    }
    opdock("train", write_job(text_of(rows), {"columns": 5, "label": "1", "features": numbered}))
    assert weights() == clean


def test_a_file_without_a_header_gets_advice(opdock):
    assert "key 'columns' names them" in opdock.refuses("train", text_job("up,a\n"))
    named = {"columns": ["y", "t"]}
    assert "key 'delimiter'" in opdock.refuses("train", text_job("up::a\n", **named))
    assert "has no column 'z'" in opdock.refuses("train", text_job("up,a\n", **named, ignore="z"))
    assert examples_in(opdock, text_job("y,a\nn,b\n", **named)) == 2


@pytest.mark.parametrize("title", ["Class,text,", "class,text\n,\n", "CLASS,Text\nclass,text"])
def test_a_title_that_names_the_columns_is_no_header(opdock, title):
    contents = f"{title}\ntext,class\nred,up\nblue,down\n"
    section = {"label": "class", "features": {"t": {"type": "category", "column": "text"}}}
    opdock("train", write_job(contents, section, layers=BAG))
    assert classes() == ["down", "up"]
    assert [row["class"] for row in predict(opdock, contents)[0]] == ["up", "down"]


def test_joined_files_must_agree_on_the_header(opdock):
    message = opdock.refuses("train", text_job("y,t\nup,a\nt,y\nb,down\n"))
    assert "data.csv:3: the line names the columns in another order" in message
    warnings = opdock("train", text_job("Sales,\nup,c\ny,t\nup,a\nY,T\ndown,b\n")).stderr
    assert classes() == ["down", "up"]
    assert "1 row above the header, on line 2" in warnings
    assert "1 line that names the columns, on line 5" in warnings


def test_white_space_is_unicodes(opdock):
    def both(spaces):
        lines = (f"{s}w{i}{s}__label__{i % 2}{s}red{s}\n{s}\n" for i, s in enumerate(spaces))
        opdock("train", lines_job("".join(lines)))
        found = [classes(), weights()]
        rows = (f"{s}{i % 2}{s},{i}{s},{s}1,{s}r{s},1{s}2\n" for i, s in enumerate(spaces))
        opdock("train", write_job(text_of(table()[:1]) + "".join(rows)))
        return [*found, classes(), weights()]

    assert both(SPACES) == both(" " * len(SPACES))


def test_an_accent_that_is_typed_apart_makes_no_other_word(opdock):
    def apart(text):
        return unicodedata.normalize("NFD", text)

    features = {"t": {"type": "category", "column": "clé"}, "u": {"type": "text", "column": "clé"}}
    features["s"] = {"type": "sequence", "column": "clé", "unit": "character"}
    header, rows = "y,clé\n", "léger,grün 한글\nhiver,がわ\n"
    opdock("train", text_job(header + rows + rows, features=features))
    clean = weights()
    opdock("train", text_job(header + apart(rows) + rows, features=features))
    assert weights() == clean and classes() == ["hiver", apart("léger")]
    assert predict(opdock, apart(header + rows)) == (predict(opdock, header + rows)[0], "")


def test_every_member_of_a_gzip_file_must_be_whole(opdock):
    text = text_of(table()).encode()
    cut = text.index(b"\n", 500) + 1
    first, second = gzip.compress(text[:cut]), gzip.compress(text[cut:])
    for rest in [b"X" + second[1:], b"\0" * 4 + second[4:], second[:1], second[:-1], text[cut:]]:
        assert "in its member 2" in opdock.refuses("train", write_job(first + rest))
    assert examples_in(opdock, write_job(first + gzip.compress(b"") + second + b"\0" * 9)) == 60
    Path("new").write_bytes(first + b"X" + second[1:])
    assert "gzip data is damaged" in opdock.refuses("predict", "out/job", "new")


def test_zip64_archives_are_read(opdock, write_net, monkeypatch):
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    np.savez("both.npz", x=x, y=[0, 1, 0, 1])
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_matrix(x))
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 2**31 - 1)
    files = {"data": "both.npz:x", "labels": "both.npz:y"}
    section = {"format": "npz", "train": files, "test": None, "label": None, "features": None}
    job = write_job(data=section, layers=LINEAR)
    assert examples_in(opdock, job) == 4
    net = write_net(("cast_storage", ["x"], ["y"], {"stype": "csr"}))
    opdock("run", "--net", net, "--input", "x=x.npz", "--output-dir", "got")
    assert np.array_equal(scipy.sparse.load_npz("got/y.npz").toarray(), x)

    whole = Path("both.npz").read_bytes()
    Path("both.npz").write_bytes(whole.replace(x.tobytes(), x[::-1].tobytes()))
    assert "fails its checksum" in opdock.refuses("train", job)


def test_the_limits_are_those_that_are_stated(opdock):
    def job(*pieces):
        return text_job(gzip.compress(b"".join(pieces), 1), test=None)

    limit = 64 << 20
    opdock("train", job(b"y,t\nup,", b"a" * (limit - 3), b"\r\ndown,b\n"))
    longer = b"a" * (limit - 2)
    for pieces in [(b"y,t\nup,b\nup,", longer, b"\n"), (b"y,t,", longer, b"\nup,b\n")]:
        assert "longer than the limit" in opdock.refuses("train", job(*pieces))
    for header in b"y,t", b'"y",t':
        message = opdock.refuses("train", job(header, b",c" * 999_999, b"\nup,b\n"))
        assert "line 1: the line has more than the limit of 1000000 columns" in message


@pytest.mark.parametrize("name", ["numbers", "spaces"])
def test_a_run_of_version_1_predicts_and_resumes_as_it_did(opdock, name):
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)

    def scores(text):
        return [float(row["score_up"]) for row in csv.DictReader(io.StringIO(text))]

    def predicted():
        return scores(opdock("predict", name, f"{name}.csv", "--scores").stdout)

    assert predicted() == pytest.approx(scores(Path(f"{name}_2.csv").read_text()), abs=1e-6)
    result = opdock.json("train", f"{name}.json", "--output-dir", name, "--resume")
    assert [epoch["epoch"] for epoch in result["epochs"]] == [1, 2, 3]
    if name == "spaces":
        assert predicted() == pytest.approx(scores(Path("spaces_3.csv").read_text()), abs=1e-5)
    Path(f"{name}.csv").write_text(Path(f"{name}.csv").read_text().replace("up", "down", 1))
    assert "other data" in opdock.refuses("train", f"{name}.json", "--output-dir", name, "--resume")
