"""The data that a program gives a job in place of its files: arrays or a table."""

import os
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from opdock import _native, _tables

_NOTHING = object()


def given_data(
    data: Any, what: str, has_decimal_comma: bool, column_names: dict[str, list[str]]
) -> _native.Given:
    """Arrays that come from DataFrames get the order of the columns that are named."""
    given = _native.Given(has_decimal_comma)
    if data is None:
        return given
    given.column_names = column_names
    if isinstance(data, str | os.PathLike):
        raise TypeError(
            f"{what} is a path. Name a file in the job's 'data', or for Parquet give"
            " pyarrow.parquet.ParquetFile(path).iter_batches()"
        )
    if is_table(data):
        _tables.append(given.table(), data)
    elif _is_one_batch(data):
        named = _named(data, what, given)
        if not named:
            raise ValueError(f"{what} has no examples")
        for name, array in named.items():
            given.borrow(name, array)
    elif not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise TypeError(f"{what} is a {type(data).__name__}: give its table, or its batches")
    else:
        batches = iter(data)
        first = next(batches, _NOTHING)
        if first is _NOTHING:
            raise ValueError(f"{what} has no examples")
        if is_table(first):
            for batch in chain([first], batches):
                _tables.append(given.table(), batch)
        else:
            _append_arrays(given, chain([first], batches), what)
    return given


def is_table(data: Any) -> bool:
    """A frame, records, or a dict of columns, which unlike one of arrays has no "labels"."""
    if isinstance(data, list):
        return bool(data) and _tables.is_record(data[0]) and "labels" not in data[0]
    if isinstance(data, Mapping):
        return bool(data) and "labels" not in data
    return _tables.is_frame(data)


def in_order(array: Any, names: list[str], what: str) -> Any:
    """A frame's columns of those names. Anything else stays as it is."""
    own = _tables.column_names(array) if names else []
    if not own:
        return array
    if absent := [name for name in names if name not in own]:
        raise ValueError(f"{what} lacks these of the training data's columns: {', '.join(absent)}")
    return array[names] if hasattr(array, "iloc") else array.select(names)


def _named(batch: Any, what: str, given: _native.Given) -> dict[str, Any]:
    if isinstance(batch, tuple | list) and len(batch) == 2:
        batch = {"data": batch[0], "labels": batch[1]}
    if not isinstance(batch, Mapping):
        kind = type(batch).__name__
        raise TypeError(f"{what} must be a table, (x, labels) or a dict of arrays, not {kind}")
    known = given.column_names
    for key, array in batch.items():
        if key != "labels" and (names := _tables.column_names(array)):
            known.setdefault(key, names)
    given.column_names = known
    return {key: in_order(array, known.get(key, []), what) for key, array in batch.items()}


def _is_one_batch(data: Any) -> bool:
    if isinstance(data, tuple | list) and data and all(map(_tables.is_frame, data)):
        # Parts of one table share columns, and x and labels do not.
        names = [set(_tables.column_names(frame)) for frame in data]
        return len(data) == 2 and not names[0] & names[1]
    if isinstance(data, tuple):
        return not any(isinstance(item, tuple | Mapping) for item in data)
    if isinstance(data, list):
        return any(hasattr(item, "shape") for item in data)
    return isinstance(data, Mapping) or hasattr(data, "shape")


def _append_arrays(given: _native.Given, batches: Iterable[Any], what: str) -> None:
    names: list[str] = []
    for number, batch in enumerate(batches):
        named = _named(batch, f"batch {number} of {what}", given)
        names = names or list(named)
        if any(np.isscalar(a) or getattr(a, "ndim", 1) == 0 for a in named.values()):
            raise ValueError(f"{what} yields single examples, but must yield batches")
        # Arrays of other lengths would pair examples with the wrong labels from here on.
        if set(named) != set(names) or len({len(array) for array in named.values()}) > 1:
            raise ValueError(f"batch {number} of {what} needs {names}, all of one length")
        for name, array in named.items():
            given.append(name, array)
    if not names:
        raise ValueError(f"{what} has no examples")
