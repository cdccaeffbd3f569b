"""Gives an operator its name and schema in `torch.ops.opdock`.

It is a composite: `opdock::call` runs it, and an export to ONNX makes a node of it instead. A
random operator draws its seed here, so that a compiled graph draws a new one in each run.
"""

import json
import keyword
import re
from functools import cache, partial
from typing import Any

import torch

from opdock._operators import find
from opdock.torch import _onnx
from opdock.torch._calls import call

# By the numbers of opd_attribute_type. A schema cannot hold the nets of 4 and 8.
SCHEMA_TYPES = {0: "Any", 1: "int", 2: "float", 3: "str", 5: "int[]", 6: "float[]", 7: "str[]"}
SCHEMA_TYPES[9] = "Any"
OPTIONS = {"outputs": "int", "device": "str", "engine": "str", "seed": "int"}

_LIBRARY = torch.library.Library("opdock", "FRAGMENT")


@cache
def register(name: str) -> Any:
    """The overload for an operator's full name."""
    operator = find(name)
    (least, most), output_counts, attributes = operator._signature()
    if most is None:
        inputs = ["Tensor[] inputs"]
    else:
        inputs = [f"Tensor x{i}" if i < least else f"Tensor? x{i}=None" for i in range(most)]
    settings = dict(OPTIONS)
    for attribute, kind in attributes.items():
        if kind in SCHEMA_TYPES and attribute.isidentifier():
            is_taken = attribute in (*OPTIONS, "out") or keyword.iskeyword(attribute)
            settings[attribute + "_" * is_taken] = SCHEMA_TYPES[kind]
    arguments = [*inputs, "*", *(f"{kind}? {word}=None" for word, kind in settings.items())]
    is_single = output_counts == (1, 1)
    title = re.sub(r"\W", "_", name.replace("@", "_v"), flags=re.ASCII)
    _LIBRARY.define(
        f"{title}({', '.join(arguments)}) -> {'Tensor' if is_single else 'Tensor[]'}",
        tags=(torch.Tag.nondeterministic_seeded,) if operator._is_random else (),
    )
    _LIBRARY.impl(title, partial(_composite, name, is_single), "CompositeImplicitAutograd")
    return getattr(torch.ops.opdock, title).default


def _composite(name: str, is_single: bool, /, *arguments: Any, **given: Any) -> Any:
    operator = find(name)
    is_list = bool(arguments) and isinstance(arguments[0], list | tuple)
    inputs = list(arguments[0] if is_list else arguments)
    while inputs and inputs[-1] is None:
        inputs.pop()
    keywords = {word: value for word, value in given.items() if value is not None}
    seed = keywords.pop("seed", None)
    if operator._signature()[1][1] == 0:
        raise TypeError(f"{name} has no outputs, so a graph would leave it out")
    if _onnx.is_exporting():
        outputs = _onnx.node(operator, inputs, keywords)
    else:
        if operator._is_random:
            seed = torch.randint(2**62, (), device="cpu") if seed is None else torch.tensor(seed)
        outputs = call(name, inputs, json.dumps(keywords), seed if operator._is_random else None)
    return outputs[0] if is_single else outputs
