"""Writes docs/operators.md from what the plugins register. Usage: operator_page.py OPDOCK"""

from __future__ import annotations

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs/operators.md"
COLUMNS = {"cpu": "CPU", "emulated_cuda": "CUDA", "opencl": "OpenCL"}
HEAD = """# Operators

`scripts/update-docs` writes this page from the bundled plugins. `opdock ops NAME` shows the same
for any operator, a third party's too.

## Kernels by device

A cell lists the dtypes of the first input that the kernels take: `any` for all, `yes` where there
is no input to tell by. `sparse` means that there is a kernel for sparse storage, and engines are in
capitals. An empty cell falls back to the CPU. No kernel has run on a GPU;
[Devices](devices.md#what-has-run-where) says how they were checked.
"""


def registered(opdock: Path) -> list[dict[str, Any]]:
    # The emulated build has the CUDA plugin's kernels, and needs no toolkit.
    emulated = opdock.parents[1] / "lib/opdock/test-tools/cuda_emulated.so"
    listing = subprocess.check_output([str(opdock), "ops", "--json", "--plugin", str(emulated)])
    # Operators in a plugin's own domain, and the fused optimizers, are made by rewrites alone.
    operators = json.loads(listing)["operators"]
    return [op for op in operators if "::" not in op["name"] and "FusedWith" not in op["name"]]


def link_to(op: dict[str, Any]) -> str:
    return f"[`{op['name']}`](#{op['name'].lower().replace('@', '')})"


def kernel_cell(op: dict[str, Any], device: str) -> str:
    kernels = [kernel for kernel in op["kernels"] if kernel["device"] == device]
    dtypes = {name for k in kernels for name in k["dtypes"].strip("()").split(",")[0].split("|")}
    if "any" in dtypes:
        dtypes = {"yes" if all(slot["optional"] for slot in op["inputs"]) else "any"}
    words = sorted(name.replace("float", "f").replace("int", "i") for name in dtypes)
    if any(kernel["sparse"] for kernel in kernels):
        words.append("sparse")
    return " ".join(words + sorted({kernel["engine"] for kernel in kernels} - {""}))


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def overview(operators: list[dict[str, Any]]) -> list[str]:
    placed = [op for op in operators if op["kernels"] and not op["on_cpu"]]
    rows = [[link_to(op), *(kernel_cell(op, device) for device in COLUMNS)] for op in placed]
    views = ", ".join(link_to(op) for op in operators if not op["kernels"])
    on_cpu = ", ".join(link_to(op) for op in operators if op["on_cpu"])
    return [
        table(["Operator", *COLUMNS.values()], rows),
        f"These need no kernel on any device: {views}.",
        f"The CPU runs these for every device: {on_cpu}.",
    ]


def escaped(doc: str) -> str:
    """Definitions hold plain text, in which a formula's signs are no Markdown."""
    return re.sub(r"[*|<\\]|\](?=\()", r"\\\g<0>", doc)


def slot_row(side: str, slot: dict[str, Any]) -> list[str]:
    notes = [word for word in ("optional", "variadic") if slot[word]]
    return [f"`{slot['name']}`", ", ".join([side, *notes]), escaped(slot["doc"])]


def attribute_row(attribute: dict[str, Any]) -> list[str]:
    kind = attribute["type"]
    if attribute["required"]:
        kind += ", required"
    elif attribute["default"] is not None:
        kind += f", by default `{json.dumps(attribute['default'])}`"
    return [f"`{attribute['name']}`", kind, escaped(attribute["doc"])]


def reference(op: dict[str, Any]) -> str:
    rows = [slot_row("input", slot) for slot in op["inputs"]]
    rows += [slot_row("output", slot) for slot in op["outputs"]]
    rows += [attribute_row(attribute) for attribute in op["attributes"]]
    summary = f"{escaped(op['doc'])} Gradient: {op['gradient']}."
    return f"### {op['name']}\n\n{summary}\n\n{table(['Name', 'Is', 'Meaning'], rows)}"


def generated_files(opdock: Path) -> dict[Path, str]:
    operators = registered(opdock)
    parts = [HEAD.rstrip(), *overview(operators), "## Reference", *map(reference, operators)]
    return {PAGE: "\n\n".join(parts) + "\n"}


if __name__ == "__main__":
    for path, text in generated_files(Path(sys.argv[1]).resolve()).items():
        path.write_text(text, encoding="utf-8")
