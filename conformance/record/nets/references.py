"""What each operator of a net computes. Most have a source already, for their own cases."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np
from common import Reference, retyped
from families import FAMILIES
from onnx_tables.sources import Source, by_onnx
from onnx_tables.table import Table


def of_source(source: Source) -> Reference:
    def reference(*inputs: Any, **args: Any) -> Any:
        narrow = [x if source.widens else retyped(x, np.float64, np.float32) for x in inputs]
        results = source.compute(*narrow, **args)
        results = results if isinstance(results, tuple) else (results,)
        return tuple(retyped(np.asarray(y), np.float32, np.float64) for y in results)

    return reference


def insert(sequence: list[Any], x: Any, position: Any = None) -> list[Any]:
    longer = list(sequence)
    longer.insert(len(longer) if position is None else position, x)
    return longer


def erase(sequence: list[Any], position: Any = -1) -> list[Any]:
    return [x for i, x in enumerate(sequence) if i != position % len(sequence)]


def split(x: Any, sizes: Any = None, axis: int = 0, keepdims: int = 1) -> list[Any]:
    if sizes is None:
        return [y if keepdims else y.squeeze(axis) for y in np.split(x, x.shape[axis], axis)]
    cuts = np.cumsum(sizes)[:-1] if sizes.ndim else np.arange(sizes, x.shape[axis], sizes)
    return np.split(x, cuts, axis)


def contents(sequence: list[Any]) -> tuple[Any, Any]:
    shapes = [size for x in sequence for size in (x.ndim, *x.shape)]
    return np.concatenate([x.ravel() for x in sequence]), np.array(shapes)


# A sequence is a list, and an optional is one with at most one element.
SEQUENCES: dict[str, Reference] = {
    "SequenceConstruct@2": lambda *x, **_: list(x),
    "SequenceInsert@2": insert,
    "SequenceErase@2": erase,
    "SequenceAt@2": lambda sequence, position: sequence[position],
    "SequenceLength@2": len,
    "SequenceContents@2": contents,
    "SplitToSequence@2": split,
    "ConcatFromSequence@2": lambda x, axis, new_axis=0: (np.stack if new_axis else np.concatenate)(
        x, axis
    ),
    "Optional@2": lambda x: [x],
    "OptionalHasElement@2": bool,
    "OptionalGetElement@2": lambda optional: optional[0],
}


def numeral(x: Any) -> str:
    text = str(np.float32(x) if isinstance(x, float) else x)
    return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}.get(text, text)


def parse(x: Any, to: str) -> Any:
    return np.vectorize(int if "int" in to else float, [to])(x)


def number_strings(*inputs: Any) -> tuple[Any, ...]:
    listed = np.array(sorted({"", *(text for x in inputs for text in x.flat)}), object)
    return (listed, *(np.searchsorted(listed, x) for x in inputs))


def normalize(
    x: Any, stopwords: list[str], case_change_action: str, is_case_sensitive: int = 0
) -> Any:
    key = str if is_case_sensitive else str.lower
    kept = [text for text in x.flat if key(text) not in map(key, stopwords)]
    return np.array([[getattr(text, case_change_action.lower())() for text in kept]], object)


STRINGS: dict[str, Reference] = {
    "FormatNumbers@2": np.vectorize(numeral, [object]),
    "ParseNumbers@2": parse,
    "StringConcat@2": np.add,
    "StringSplit@2": of_source(by_onnx("StringSplit", 2)),
    "StringNormalizer@2": normalize,
    "RegexFullMatch@2": lambda x, pattern: np.vectorize(partial(re.fullmatch, pattern), [bool])(x),
    "NumberStrings@2": number_strings,
    "LookUpStrings@2": np.take,
}


def of_one_rank(world: None, *x: Any, **_: Any) -> tuple[Any, ...]:
    return (*x, None)


COLLECTIVES = (
    "Allgather Allreduce Barrier Broadcast FinishAllreduce Reduce ReduceScatter SparseAllgather "
    "StartAllreduce"
)

OTHERS: dict[str, Reference] = {
    **dict.fromkeys(COLLECTIVES.split(), of_one_rank),
    "CreateCommonWorld": lambda: None,
    "CreateMutex": lambda: None,
    "AtomicIter": lambda mutex, counter: counter + 1,
    "ReadState@2": lambda store, extent: store[:, :, : extent.shape[2]],
    "WriteState@2": lambda x: (x, np.zeros((*x.shape, 0), "u1")),
}


def all_references(table: Table) -> dict[str, Reference]:
    return {
        **{op.name: op.reference for family in FAMILIES for op in family.operators},
        **{f"{op.name}@2": of_source(op.source) for op in table.operators},
        **SEQUENCES,
        **STRINGS,
        **OTHERS,
    }
