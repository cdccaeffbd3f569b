"""Training jobs, and predictions with what they export."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opdock import _native
from opdock._values import Array

PathLike = str | os.PathLike[str]
Batch = Mapping[str, Any] | tuple[Any, Any]


def train(
    job: PathLike | Mapping[str, Any],
    data: Batch | Iterable[Batch] | None = None,
    *,
    test: Batch | Iterable[Batch] | None = None,
    output_dir: PathLike | None = None,
    resume: bool = False,
    discard: bool = False,
    devices: Sequence[str] = (),
    hogwild: int = 0,
    report_steps: int = 0,
    on_report: Callable[[dict[str, Any]], object] | None = None,
) -> dict[str, Any]:
    """Trains, evaluates, checkpoints and exports, and returns what `opdock train --json` prints.

    `job` is a job file, or the same as a dict. `data` and `test` replace its data files: each is a
    tuple `(x, labels)`, a dict of arrays with the key "labels", or an iterable of such batches.
    `on_report` gets each line of metrics.jsonl. Ctrl-C, or an exception from `on_report`, saves a
    checkpoint for `resume` first. An earlier run in `output_dir` is set aside in its folder
    `previous`, unless `resume` goes on with it or `discard` deletes it.
    """
    if test is not None and data is None:
        raise ValueError("test needs data too: a job reads either its files or arrays")
    if resume and discard:
        raise ValueError("resume goes on with the earlier run, and discard deletes it: give one")
    path, text = (Path("job"), _job_text(job)) if isinstance(job, Mapping) else (Path(job), None)
    result = _native.train(
        path,
        text,
        _arrays(data, "data"),
        _arrays(test, "test"),
        Path("out", path.stem) if output_dir is None else output_dir,
        resume,
        discard,
        [devices] if isinstance(devices, str) else list(devices),
        hogwild,
        report_steps,
        None if on_report is None else lambda line: on_report(json.loads(line)),
    )
    return {} if result is None else dict(json.loads(result))


def predict(
    export: PathLike, data: Any, *, batch_size: int = 256, device: str | None = None
) -> dict[str, Array]:
    """Applies a job's output folder to data, with the feature handling that it was trained with.

    `data` is a file or a list of files; for a model of arrays also an array, or a dict of them.
    Each result has a row for every example: "scores", and for classes "class" and "class_name".
    A CSV row of empty cells that the features cannot fill in has NaN, the class -1 and no name.
    """
    files = list(data) if isinstance(data, list | tuple) else [data]
    arrays = _native.Arrays()
    if not files or not all(isinstance(file, str | os.PathLike) for file in files):
        files = []
        for name, array in (data if isinstance(data, Mapping) else {"data": data}).items():
            arrays.borrow(name, array)
    batches, class_names = _native.predict(export, files, arrays, batch_size, device)
    results = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    if "class" in results:
        numbers = results["class"] = results["class"].reshape(-1)
        unused = [f"unused_{n}" for n in range(len(class_names), int(numbers.max()) + 1)]
        results["class_name"] = np.array([*class_names, *unused, None], object)[numbers]
    return results


def _job_text(job: Mapping[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise TypeError(f"a job cannot hold a {type(value).__name__}")

    return json.dumps(dict(job), default=plain, allow_nan=False)


def _named(batch: Any, what: str) -> Mapping[str, Any]:
    if isinstance(batch, Mapping):
        return batch
    if isinstance(batch, tuple | list) and len(batch) == 2:
        return {"data": batch[0], "labels": batch[1]}
    raise TypeError(f"{what} must be (x, labels) or a dict of arrays, not {type(batch).__name__}")


def _is_one_batch(data: Any) -> bool:
    if isinstance(data, tuple):
        return not any(isinstance(item, tuple | Mapping) for item in data)
    if isinstance(data, list):
        return any(hasattr(item, "shape") for item in data)
    return isinstance(data, Mapping) or hasattr(data, "shape")


def _arrays(data: Any, what: str) -> _native.Arrays:
    arrays = _native.Arrays()
    if data is None:
        return arrays
    if _is_one_batch(data):
        names = list(named := _named(data, what))
        for name, array in named.items():
            arrays.borrow(name, array)
    else:
        names = []
        for number, batch in enumerate(data):
            named = _named(batch, f"batch {number} of {what}")
            names = names or list(named)
            if any(np.isscalar(a) or getattr(a, "ndim", 1) == 0 for a in named.values()):
                raise ValueError(f"{what} yields single examples, but must yield batches")
            # Arrays of other lengths would pair examples with the wrong labels from here on.
            if set(named) != set(names) or len({len(array) for array in named.values()}) > 1:
                raise ValueError(f"batch {number} of {what} needs {names}, all of one length")
            for name, array in named.items():
                arrays.append(name, array)
    if not names:
        raise ValueError(f"{what} has no examples")
    return arrays
