#!/usr/bin/env python3
"""Records cases for the operators that ONNX models need into OUT/onnx/<Op>.jsonl."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from onnx_tables import elementwise, images, layers, quantized, shapes
from onnx_tables.table import Table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True, help="decides the values")
    parser.add_argument("--out", type=Path, required=True, help="directory to write into")
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("the seed must not be negative")

    table = Table(options.seed)
    with np.errstate(all="ignore"):  # some cases ask for NaN and infinity
        for family in (elementwise, shapes, layers, images, quantized):
            family.fill(table)
    folder = options.out / "onnx"
    folder.mkdir(parents=True, exist_ok=True)
    size = sum(
        (folder / f"{op.name}.jsonl").write_bytes("".join(op.lines).encode())
        for op in table.operators
    )
    cases = sum(len(op.lines) for op in table.operators)
    print(f"{len(table.operators)} operators, {cases} cases, {size} bytes")


if __name__ == "__main__":
    main()
