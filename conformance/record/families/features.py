"""The encoders of raw columns. A case holds no strings, so its numbers stand for their text."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import numpy as np
from common import Array, Arrays, Case, Draw, Family, i32, i64

FAMILY = Family("features")

P1, P2, P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
P5 = 0x27D4EB2F165667C5


def xxh64(text: str, seed: int = 0) -> int:
    """By its specification, for fewer than eight bytes."""

    def rotated(value: int, bits: int) -> int:
        return (value << bits | value >> 64 - bits) % 2**64

    rest = text.encode()
    assert len(rest) < 8
    state = (seed + P5 + len(rest)) % 2**64
    if len(rest) >= 4:
        state ^= int.from_bytes(rest[:4], "little") * P1 % 2**64
        state, rest = (rotated(state, 23) * P2 + P3) % 2**64, rest[4:]
    for byte in rest:
        state = rotated(state ^ byte * P5 % 2**64, 11) * P1 % 2**64
    for shift, prime in ((33, P2), (29, P3)):
        state = (state ^ state >> shift) * prime % 2**64
    return state ^ state >> 32


def vocabulary(*names: str) -> Arrays:
    slots = np.full(16, -1, np.int32)
    for number, name in enumerate(names):
        at = xxh64(name)
        while slots[at % 16] >= 0:
            at += 1
        slots[at % 16] = number
    offsets = np.cumsum([0, *map(len, names)]).astype(np.int32)
    text = np.frombuffer("".join(names).encode(), np.uint8)
    return {"names": text, "offsets": offsets, "slots": slots}


def names_in(text: Array, offsets: Array, _slots: Array) -> list[str]:
    return [bytes(text[a:b]).decode() for a, b in zip(offsets, offsets[1:])]


def lists(column: Array, sizes: Any, encode: Callable[[str], list[int]], dtype: Any) -> Any:
    ends = np.cumsum(sizes) if sizes is not None and len(sizes) else np.arange(len(column)) + 1
    rows = [[i for v in row for i in encode(f"{v:g}")] for row in np.split(column, ends)[:-1]]
    return np.array([i for row in rows for i in row], dtype), i32(*map(len, rows))


def encode_numbers(facts: Array, *columns: Array, standardize: int = 0) -> Array:
    numbers = np.stack(columns, 1).astype(np.float64)
    numbers = np.where(np.isnan(numbers), facts[:, 2], numbers)
    return (numbers - facts[:, 0]) / facts[:, 1] if standardize else numbers


@FAMILY.operator("EncodeNumbers", encode_numbers, in_caffe2=False)
def number_cases(r: Draw) -> Iterator[Case]:
    rows = r.size(3, 9)
    facts = np.stack([r.normal(2), r.uniform(0.5, 2, 2), r.normal(2)], 1).astype(np.float64)
    inputs = {"facts": facts, "a": r.normal(rows), "b": r.ints(-50, 50, rows)}
    yield Case("plain", inputs)
    yield Case("standardized", inputs, {"standardize": 1})
    gap = {**inputs, "a": np.where(np.arange(rows) == 1, np.float32("nan"), inputs["a"])}
    yield Case("filled_in", gap, {"standardize": 1})
    yield Case("missing", {**gap, "facts": facts * [1, 1, np.nan]}, error="nothing fills it in")
    yield Case("other_lengths", {**inputs, "b": i32(1)}, error="the columns' lengths differ")


def encode_categories(column: Array, sizes: Any = None, *table: Array, buckets: int = 0) -> Any:
    known = names_in(*table) if table else []

    def encode(name: str) -> list[int]:
        return [xxh64(name) % buckets] if buckets else [i for i, n in enumerate(known) if n == name]

    return lists(column, sizes, encode, np.int32)


@FAMILY.operator("EncodeCategories", encode_categories, outputs="ids lengths", in_caffe2=False)
def category_cases(r: Draw) -> Iterator[Case]:
    known = vocabulary("1", "10", "4", "7", "1234")
    column = r.shuffled([1, 4, 5, 10, 7, 1234, 4])
    yield Case("hashed", {"column": r.ints(-99, 99_999, 6)}, {"buckets": 1000})
    yield Case("looked_up", {"column": column, "sizes": i32(), **known})
    yield Case("whole_floats", {"column": column.astype(np.float32), "sizes": i32(), **known})
    yield Case("lists", {"column": column, "sizes": i32(3, 0, 4), **known})
    yield Case("sizes_too_large", {"column": column, "sizes": i32(8), **known}, error="too few")
    yield Case("no_vocabulary", {"column": column}, error="neither buckets nor a vocabulary")


def encode_ids(column: Array, sizes: Any = None, buckets: int = 0, rows: int = 0) -> Any:
    def encode(text: str) -> list[int]:
        number = int(text) % 2**64 % buckets if buckets else int(text)
        return [number] if rows == 0 or 0 <= number < rows else []

    return lists(column, sizes, encode, np.int64)


@FAMILY.operator("EncodeIds", encode_ids, outputs="ids lengths", in_caffe2=False)
def id_cases(r: Draw) -> Iterator[Case]:
    column = r.ints(-20, 60, 7, dtype=np.int64)
    yield Case("as_they_are", {"column": column})
    yield Case("buckets", {"column": column, "sizes": i32(2, 5)}, {"buckets": 11})
    yield Case("known_rows", {"column": column, "sizes": i32(0, 4, 3)}, {"rows": 30})
    yield Case("negative_size", {"column": i64(1), "sizes": i32(2, -1)}, error="a negative size")


def encode_ngrams(
    column: Array, buckets: int, word_ngrams: int = 1, character_ngrams: int = 0
) -> Any:
    def encode(word: str) -> list[int]:
        pair = [xxh64("</s>", xxh64(word))] if word_ngrams > 1 else []
        starts = range(len(word) + 3 - character_ngrams) if character_ngrams else ()
        runs = [xxh64(f"<{word}>"[at : at + character_ngrams], 1) for at in starts]
        return [value % buckets for value in (xxh64(word), *pair, xxh64("</s>"), *runs)]

    return lists(column, None, encode, np.int32)


@FAMILY.operator("EncodeNgrams", encode_ngrams, outputs="ids lengths", in_caffe2=False)
def ngram_cases(r: Draw) -> Iterator[Case]:
    inputs = {"column": r.ints(0, 99_999, 4)}
    yield Case("words", inputs, {"buckets": 5000})
    yield Case("pairs_and_runs", inputs, {"buckets": 977, "word_ngrams": 2, "character_ngrams": 3})


def encode_tokens(column: Array, *table: Array, max_length: int = 1000, predicted: int = 0) -> Any:
    known = names_in(*table)
    rows = [[known.index(d) + 2 if d in known else 1 for d in str(number)] for number in column]
    rows = [([0] + row)[: max_length + (len(row) <= max_length)] if predicted else row[:max_length]
            for row in rows]  # fmt: skip
    steps = max(map(len, rows))
    padded = np.array([row + [0] * (steps - len(row)) for row in rows], np.int32)
    return padded.T.copy(), i32(*map(len, rows))


@FAMILY.operator("EncodeTokens", encode_tokens, outputs="tokens lengths", in_caffe2=False)
def token_cases(r: Draw) -> Iterator[Case]:
    inputs = {"column": r.shuffled([7, 1204, 35, 918273]), **vocabulary(*"1234589")}
    yield Case("characters", inputs)
    yield Case("cut", inputs, {"max_length": 3})
    yield Case("predicted", inputs, {"max_length": 4, "predicted": 1})
