#!/usr/bin/env python3
"""Records cases for the operators that ONNX models need into OUT/onnx/<Op>.jsonl."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from onnx_tables import elementwise, gradients, images, layers, quantized, shapes
from onnx_tables.table import Table


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, required=True, help="decides the values")
    parser.add_argument("--out", type=Path, required=True, help="directory to write into")
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("the seed must not be negative")
    return options


def filled_table(seed: int) -> Table:
    table = Table(seed)
    with np.errstate(all="ignore"):  # some cases ask for NaN and infinity
        for family in (elementwise, shapes, layers, images, quantized, gradients):
            family.fill(table)
    return table


def write_files(folder: Path, files: dict[str, list[str]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    size = sum(
        (folder / f"{name}.jsonl").write_bytes("".join(lines).encode())
        for name, lines in files.items()
    )
    print(f"{len(files)} files, {sum(map(len, files.values()))} cases, {size} bytes")


def main() -> None:
    options = parse_options(__doc__)
    operators = filled_table(options.seed).operators
    write_files(options.out / "onnx", {op.name: op.lines for op in operators})


if __name__ == "__main__":
    main()
