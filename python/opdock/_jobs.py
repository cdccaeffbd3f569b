"""Training jobs, and predictions with what they export."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from opdock import _native, _tables
from opdock._given import given_data, in_order
from opdock._values import Array

PathLike = str | os.PathLike[str]


def train(
    job: PathLike | Mapping[str, Any],
    data: Any = None,
    *,
    validation: Any = None,
    test: Any = None,
    start_from: PathLike | None = None,
    output_dir: PathLike | None = None,
    resume: bool = False,
    discard: bool = False,
    devices: Sequence[str] = (),
    hogwild: int = 0,
    precision: Literal["tf32", "bfloat16"] | None = None,
    report_steps: int = 0,
    on_report: Callable[[dict[str, Any]], object] | None = None,
) -> dict[str, Any]:
    """Trains, evaluates, checkpoints and exports, and returns what `opdock train --json` prints.

    `job` is a job file, or the same as a dict. `data`, `validation` and `test` replace its data
    files. Each is a table, such as a DataFrame, a tuple `(x, labels)`, a dict of arrays with the
    key "labels", or an iterable of such batches. `start_from` is an earlier job's output folder.
    `on_report` gets each line of metrics.jsonl. Ctrl-C, or an exception from `on_report`, saves a
    checkpoint for `resume` first. An earlier run in `output_dir` is set aside in its folder
    `previous`, unless `resume` goes on with it or `discard` deletes it.
    """
    for name, other in (("validation", validation), ("test", test)):
        if other is not None and data is None:
            raise ValueError(f"{name} needs data too: a job reads either its files or what it gets")
    if resume and discard:
        raise ValueError("resume goes on with the earlier run, and discard deletes it: give one")
    path, text = (Path("job"), job_text(job)) if isinstance(job, Mapping) else (Path(job), None)
    whole = {} if data is None else json.loads(text or _native.job_text(path))
    comma = _has_decimal_comma(whole.get("data") if isinstance(whole, dict) else None)
    earlier = {} if data is None or start_from is None else _section_of(start_from)
    training = given_data(data, "data", comma, _array_columns(earlier))
    result = _native.train(
        path,
        text,
        training,
        given_data(validation, "validation", comma, training.column_names),
        given_data(test, "test", comma, training.column_names),
        start_from,
        Path("out", path.stem) if output_dir is None else output_dir,
        resume,
        discard,
        [devices] if isinstance(devices, str) else list(devices),
        hogwild,
        report_steps,
        None if on_report is None else lambda line: on_report(json.loads(line)),
        precision,
    )
    return {} if result is None else dict(json.loads(result))


def predict(
    export: PathLike, data: Any, *, batch_size: int = 256, device: str | None = None
) -> dict[str, Array]:
    """Applies a job's output folder to data, with the feature handling that it was trained with.

    `data` is a file, a list of files or a table; for a model of arrays an array, or a dict of them.
    Each result has a row for every example: "scores", and for classes "class" and "class_name".
    For two classes, "probability" is that of the second.
    A CSV row of empty cells that the features cannot fill in has NaN, the class -1 and no name.
    """
    files = list(data) if isinstance(data, list | tuple) else [data]
    given = _native.Given()
    if not files or not all(isinstance(file, str | os.PathLike) for file in files):
        files = []
        given = _given_examples(data, _section_of(export))
    batches, class_names = _native.predict(export, files, given, batch_size, device)
    results = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    if "class" in results:
        numbers = results["class"] = results["class"].reshape(-1)
        unused = [f"unused_{n}" for n in range(len(class_names), int(numbers.max()) + 1)]
        results["class_name"] = np.array([*class_names, *unused, None], object)[numbers]
    return results


def _section_of(export: PathLike) -> dict[str, Any]:
    """The job's "data" that it was trained with."""
    return dict(json.loads(_native.data_section(export)))


def _has_decimal_comma(section: Any) -> bool:
    return isinstance(section, dict) and section.get("decimal") == ","


def _array_columns(section: dict[str, Any]) -> dict[str, list[str]]:
    names = section.get("columns")
    return names if isinstance(names, dict) else {}


def _given_examples(data: Any, section: dict[str, Any]) -> _native.Given:
    given = _native.Given(_has_decimal_comma(section))
    first = data[0] if isinstance(data, list | tuple) and data else data
    if section["format"] in ("npy", "npz", "idx"):
        keys = [key for key in section["train"] if key != "labels"]
        for name, array in (data if isinstance(data, Mapping) else {"data": data}).items():
            names = _array_columns(section).get(keys[0] if len(keys) == 1 else name, [])
            given.borrow(name, in_order(array, names, "the data"))
    elif isinstance(data, Iterator):
        for batch in data:
            _tables.append(given.table(), batch)
    elif _tables.is_frame(first) or isinstance(first, Mapping):
        _tables.append(given.table(), data)
    else:
        given.borrow("data", data)  # which the model refuses, and says what it takes
    return given


def job_text(job: Mapping[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise TypeError(f"a job cannot hold a {type(value).__name__}")

    return json.dumps(dict(job), default=plain, allow_nan=False)
