"""Times MXNet's sgd_mom_update on a sparse gradient: mxnet_peer.py GRADIENT.npz lazy|standard"""

from __future__ import annotations

import sys

import mxnet as mx
import numpy as np

from timing import report

SETTINGS = {"lr": 0.01, "wd": 1e-4, "momentum": 0.9}


def time_update(file: str, mode: str, weight_storage: str) -> None:
    saved = np.load(file)
    shape = tuple(saved["shape"])
    grad = mx.nd.sparse.row_sparse_array((saved["data"], saved["indices"]), shape=shape)
    weight = mx.nd.random.uniform(0.5, 1, shape).tostype(weight_storage)
    mom = mx.nd.ones(shape).tostype(weight_storage if mode == "lazy" else "default")

    def step() -> None:
        mx.nd.sgd_mom_update(weight, grad, mom, out=weight, lazy_update=mode == "lazy", **SETTINGS)
        weight.wait_to_read()

    report("mxnet", f"{mode}, {weight_storage} weight", step)


if __name__ == "__main__":
    for storage in ("row_sparse", "default"):
        time_update(sys.argv[1], sys.argv[2], storage)
