"""Tables as programs hold them. The native module calls `plain`, `cells` and `by_position`."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from opdock import _native
from opdock._values import DTYPES, Array

ROWS_AT_ONCE = 1 << 14


class SpelledNumber:
    """A number whose digits a float would change. The native module knows this class by name."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def plain(value: Any) -> Any:
    """A cell in Python's own types, if it has such a form."""
    if type(value).__name__ in ("NAType", "NaTType") or value is np.ma.masked:
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value
    if isinstance(value, Decimal | np.float32 | np.float16):
        if value != value or value in (np.inf, -np.inf):
            return float(value)
        if value == int(value):
            return int(value)
        return SpelledNumber(f"{value:f}".rstrip("0") if isinstance(value, Decimal) else str(value))
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.float32:
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    for method in ("tolist", "to_list", "as_py"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def cells(column: Any, name: str) -> Array | list[Any]:
    """A contiguous row of numbers, or else a list."""
    if hasattr(column, "iloc"):
        if column.ndim > 1:
            raise ValueError(f"the table has the column '{name}' twice")
        stored = getattr(column.dtype, "categories", column).dtype
        if getattr(stored, "numpy_dtype", stored) == np.float32:
            column = column.to_numpy(np.float32, na_value=np.nan)
        elif not isinstance(column.dtype, np.dtype):
            column = column.astype(object)  # or integers with a gap would become floats
    elif str(getattr(column, "type", getattr(column, "dtype", ""))) in ("float", "Float32"):
        pass  # Arrow's and Polars' float32, which a list would widen
    elif hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    elif hasattr(column, "to_list"):
        return list(column.to_list())
    elif not hasattr(column, "__array__") or np.ma.isMaskedArray(column):
        return list(column)
    array = np.asarray(column)
    if array.ndim == 0:
        return [array[()]]
    if array.ndim == 1 and array.dtype in DTYPES:
        return np.require(array, requirements=["C", "A"])
    return list(array if array.dtype.kind in "mM" else array.tolist())


def by_position(data: Any, names: Sequence[str]) -> dict[str, Any]:
    """The columns of a lone array, or a model's only column."""
    if len(names) == 1 and not (isinstance(data, np.ndarray) and data.shape[1:] == (1,)):
        return {names[0]: data}
    array = np.asarray(data)
    if array.shape[1:] != (len(names),):
        raise ValueError(f"an array of shape {array.shape} has no column for each of {names}")
    return dict(zip(names, array.T, strict=True))


def is_frame(data: Any) -> bool:
    """A DataFrame, or anything else that has Arrow's stream interface and several columns."""
    is_series = hasattr(data, "dtype") and not hasattr(data, "columns") or hasattr(data, "chunks")
    return not is_series and (hasattr(data, "__arrow_c_stream__") or hasattr(data, "iloc"))


def is_record(data: Any) -> bool:
    return isinstance(data, Mapping) and any(
        isinstance(value, str | bytes) or not hasattr(value, "__len__") for value in data.values()
    )


def column_names(frame: Any) -> list[str]:
    """Nothing unless they are all text, and differ."""
    names = list(getattr(frame, "column_names" if hasattr(frame, "num_rows") else "columns", ()))
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if are_names else []


def _value_in(record: Mapping[Any, Any], key: Any) -> Any:
    """In another letter case if need be, as columns are found."""
    if key in record:
        return record[key]
    wanted = str(key).strip().lower()
    return next((record[own] for own in record if str(own).strip().lower() == wanted), None)


def append(table: _native.Table, batch: Any) -> None:
    """Adds a frame, a dict of columns, a record or a list of records."""
    if hasattr(batch, "iloc"):
        names = [str(name) for name in batch.columns]
        for first in range(0, max(len(batch), 1), ROWS_AT_ONCE):
            rows = batch.iloc[first : first + ROWS_AT_ONCE]
            table.append_columns(names, [column for _, column in rows.items()])
    elif is_frame(batch):
        table.append_stream(batch)
    elif is_record(batch):
        append(table, [batch])
    elif isinstance(batch, Mapping):
        table.append_columns([str(name) for name in batch], list(batch.values()))
    elif isinstance(batch, list | tuple) and all(isinstance(row, Mapping) for row in batch):
        keys = dict.fromkeys(key for record in batch for key in record)
        append(table, {key: [_value_in(record, key) for record in batch] for key in keys})
    elif isinstance(batch, list | tuple) and all(map(is_frame, batch)):
        for frame in batch:
            append(table, frame)
    else:
        raise TypeError(f"a table cannot be made of a {type(batch).__name__}")
