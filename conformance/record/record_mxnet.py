#!/usr/bin/env python3
"""Records cases from MXNet 1.9.1 into OUT/mxnet/<Op>.jsonl, and checks the formula cases there."""

from __future__ import annotations

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any, Iterator

import encode
import mxnet as mx
import numpy as np
from common import DEFAULT, TIGHT, Args, Array, Case, Csr, Draw, RowSparse, Tolerance
from families import mxnet_rules, storage
from families.mxnet_rules import HALF, OPTIMIZERS

VERSION = "1.9.1"
WITH_LAZY_UPDATE = ("sgd_update", "sgd_mom_update", "adam_update")


def to_mxnet(value: Any) -> Any:
    if isinstance(value, RowSparse):
        if not len(value.indices):
            return mx.nd.sparse.zeros("row_sparse", value.shape)
        parts = (value.rows, value.indices)
        return mx.nd.sparse.row_sparse_array(parts, shape=value.shape, dtype=value.rows.dtype)
    if isinstance(value, Csr):
        return mx.nd.sparse.csr_matrix((value.data, value.indices, value.indptr), value.shape)
    return mx.nd.array(value, dtype=value.dtype)


def from_mxnet(array: Any) -> Any:
    if array.stype == "row_sparse":
        return RowSparse(array.shape, array.indices.asnumpy(), array.data.asnumpy())
    if array.stype == "csr":
        parts = (array.indptr, array.indices, array.data)
        return Csr(array.shape, *(part.asnumpy() for part in parts))
    return array.asnumpy()


def update(name: str, case: Case) -> dict[str, Any]:
    arrays = {key: to_mxnet(value) for key, value in case.inputs.items()}
    getattr(mx.nd, name)(*arrays.values(), out=arrays["weight"], **case.args)
    return {key: from_mxnet(array) for key, array in arrays.items() if key != "grad"}


def update_cases(r: Draw, name: str) -> Iterator[Case]:
    state = OPTIMIZERS[name][0]
    inputs, tuned = partial(mxnet_rules.inputs, r, name), partial(mxnet_rules.tuned, r, name)

    def with_sparse(keys: str) -> dict[str, Any]:
        rows = r.size(4, 6)
        values = inputs(rows, 17)
        for key in ["grad", *keys.split()]:
            stored = np.array(sorted(storage.some_rows(r, rows)) if key == "grad" else range(rows))
            values[key] = RowSparse((rows, 17), stored, values[key][stored])
        return values

    yield Case("defaults", inputs(r.size(), 7), mxnet_rules.needed(r, name))
    for shape in [(1,), (r.size(1, 3), 67), r.shape(3)]:
        yield Case(f"rank{len(shape)}", inputs(*shape), tuned())
    if name in (*WITH_LAZY_UPDATE, "ftrl_update"):
        yield Case("sparse_lazy", with_sparse(f"weight {state}"), tuned())
    if name in WITH_LAZY_UPDATE:
        yield Case("dense_weight_lazy", with_sparse(""), tuned())
        yield Case("dense_weight_standard", with_sparse(""), {**tuned(), "lazy_update": 0})
    else:
        yield Case("dense_weight_default", with_sparse(""), tuned())
    if name in ("rmsprop_update", "rmspropalex_update", "ftml_update"):
        yield Case("sparse_default", with_sparse(f"weight {state}"), tuned())


def holey(r: Draw, rows: int, columns: int) -> Array:
    """A matrix of mostly zeros, with an empty row and an empty column."""
    matrix = r.nonzero(rows, columns) * (r.ints(0, 3, rows, columns) == 0) + np.float32(0)
    matrix[1] = matrix[:, 1] = 0
    matrix[0, 0] = 1
    return matrix


def stored_as(matrix: Array, stype: str) -> Any:
    return from_mxnet(mx.nd.array(matrix).tostype(stype))


def record(name: str, case: Case, outputs: Args, tolerance: Tolerance, **more: Any) -> str:
    line = {
        "name": f"{name}/{case.name}",
        "source": f"mxnet-{VERSION}",
        "op": {"type": name, "inputs": [*case.inputs], "outputs": [*outputs], "args": case.args},
        "inputs": encode.tensors(case.inputs),
        "outputs": encode.tensors(outputs),
        **more,
        **tolerance._asdict(),
    }
    return json.dumps(line, separators=(",", ":"), allow_nan=False) + "\n"


def cast_lines(r: Draw) -> Iterator[str]:
    for sparse in ("row_sparse", "csr"):
        for source, target in (("default", sparse), (sparse, "default"), (sparse, sparse)):
            x = stored_as(holey(r, r.size(4, 6), 7), source)
            y = from_mxnet(mx.nd.cast_storage(to_mxnet(x), target))
            case = Case(f"{source}_to_{target}", {"X": x}, {"stype": target})
            yield record("cast_storage", case, {"Y": y}, Tolerance(0, 0))


def dot_lines(r: Draw) -> Iterator[str]:
    for stype in ("csr", "default"):
        for transpose, width in ((0, 1), (0, 17), (0, 67), (1, 1), (1, 33)):
            a = holey(r, r.size(4, 6), r.size(7, 9))
            inputs = {"A": stored_as(a, stype), "B": r.normal(a.shape[1 - transpose], width)}
            left, right = (to_mxnet(value) for value in inputs.values())
            right.attach_grad()
            with mx.autograd.record():
                y = mx.nd.sparse.dot(left, right, transpose_a=bool(transpose))
            seed = r.nonzero(*y.shape)
            y.backward(mx.nd.array(seed))
            gradient = {
                "seeds": encode.tensors({"Y": seed}),
                "expected": encode.tensors({"B": right.grad.asnumpy()}),
            }
            label = f"{stype}{'_transposed' * transpose}_width_{width}"
            case = Case(label, inputs, {"transpose_a": transpose})
            yield record("dot", case, {"Y": from_mxnet(y)}, DEFAULT, gradient=gradient)


def check_formulas(seed: int) -> int:
    """Returns how many of the formula cases MXNet computes otherwise."""
    agreeing = differing = 0
    for operator in storage.FAMILY.operators:
        for case in operator.cases(seed):
            if case.error or operator.name not in OPTIMIZERS:
                continue
            expected = operator.reference(*case.inputs.values(), **case.args)
            pairs = zip(
                update(operator.name, case).values(),
                expected if isinstance(expected, tuple) else (expected,),
            )
            if all(np.allclose(storage.dense(a), storage.dense(b), *TIGHT) for a, b in pairs):
                agreeing += 1
            else:
                differing += 1
                print(f"DIFFERS {operator.name}/{case.name}", file=sys.stderr)
    print(f"MXNet agrees with {agreeing} formula cases, and differs on {differing}")
    return differing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True, help="decides all shapes and values")
    parser.add_argument("--out", type=Path, required=True, help="directory to write into")
    options = parser.parse_args()
    if mx.__version__ != VERSION:
        parser.error(f"needs mxnet {VERSION}, found {mx.__version__}")

    files = {
        "cast_storage": list(cast_lines(Draw(options.seed, "cast_storage"))),
        "dot": list(dot_lines(Draw(options.seed, "dot"))),
    }
    for name in OPTIMIZERS:
        tolerance = HALF if name.startswith("mp_") else Tolerance(2e-5, 5e-6)
        cases = update_cases(Draw(options.seed, name), name)
        files[name] = [record(name, case, update(name, case), tolerance) for case in cases]
    (options.out / "mxnet").mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (options.out / "mxnet" / f"{name}.jsonl").write_text("".join(lines))
    print(f"{sum(map(len, files.values()))} cases")
    return 1 if check_formulas(options.seed) else 0


if __name__ == "__main__":
    sys.exit(main())
