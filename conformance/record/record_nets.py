#!/usr/bin/env python3
"""Records the cases that are nets into OUT/nets/<rewrite or topic>.jsonl."""

from __future__ import annotations

from nets import cuda_rewrites, objects, rewrites
from nets.builder import Net
from nets.references import all_references
from record_onnx import filled_table, parse_options, write_files


def main() -> None:
    options = parse_options(__doc__)
    references = all_references(filled_table(options.seed))
    files = {}
    for name, fill in {**rewrites.FILES, **cuda_rewrites.FILES, **objects.FILES}.items():
        net = Net(name, options.seed, references)
        fill(net)
        files[name] = net.lines
    write_files(options.out / "nets", files)


if __name__ == "__main__":
    main()
