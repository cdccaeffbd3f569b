"""Checks the rules of docs/architecture.md on the source tree and on a build of it.

Usage: python3 scripts/check_design.py BUILD
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator

LIBRARIES = {"sdk", "host", "train", "pserver", "conformance", "speed"}
MAY_USE = {
    "sdk": set(),
    "plugins": {"sdk"},
    "host": {"sdk", "schemas"},
    "train": {"sdk", "host", "plugins/features"},
    "pserver": {"sdk", "schemas", "host", "train"},
    "conformance": {"sdk", "host"},
    "speed": {"sdk", "host", "conformance"},
    "cli": LIBRARIES,
    "python": LIBRARIES | {"plugins/features"},
}

# The host's folders, and the files at its top, in the order in which a net passes through them:
# after the foundations, read, passes, compile, bind and run. Each uses only those before it.
HOST_ORDER = [
    *("core", "threads", "files", "net", "registry", "devices", "host", "engines"),
    *("passes", "compile", "bind", "run", "model", "embed"),
]

# Beside the C++ library's. The first folder that holds a file decides; the others have no limit.
SYSTEM_HEADERS = (
    r"(std\w+|dlfcn|elf|fcntl|link|math|sched|ucontext|unistd)\.h|(linux|sys|sanitizer)/.*"
)
OUTSIDE_HEADERS = {
    "sdk/emulator/": SYSTEM_HEADERS,
    "sdk/include/opdock/cuda/": r"cuda_\w+\.h",
    "sdk/include/": r"stdint\.h",
    "host/": SYSTEM_HEADERS + r"|(xxhash|zip)\.h|(boost|google|nlohmann|protozero|tbb)/.*",
    "plugins/": r"(?!google/|tbb/|oneapi/).*",  # they get files and threads from the host
}
HOST_LINKS = re.compile(
    r"(ld-linux.*|lib(c|m|dl|pthread|gcc_s|stdc\+\+|"
    r"absl_\w+|protobuf|tbb|utf8_\w+|xxhash|z))\.so"
)
PLUGINS_NEVER_LINK = re.compile(r"lib(opdock(?!_cuda_emulator)|protobuf|tbb)")

SOURCE_SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh", ".cl"}
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
COMMENT_OR_LITERAL = re.compile(r"""//.*|/\*[\s\S]*?\*/|("(?:\\.|[^"\\\n])*"|'\\?.')""")
QUOTED_WORD = re.compile(r"""["']([\w:]+)(?:@\d+)?\\?(?=["'])""")


def sources(root: Path, folder: str) -> Iterator[tuple[Path, str]]:
    """Each file's path from the root, and its text without comments."""
    for file in sorted((root / folder).rglob("*")):
        if file.suffix in SOURCE_SUFFIXES:
            text = file.read_text(encoding="utf-8")
            yield file.relative_to(root), COMMENT_OR_LITERAL.sub(lambda m: m[1] or "", text)


def part_of(path: Path) -> str:
    """Each plugin is a part of its own."""
    return "/".join(path.parts[: 2 if path.parts[0] == "plugins" else 1])


def owner_of(root: Path, source: Path, header: str) -> str | None:
    """The part that has the header, or None for one from outside the project."""
    if header.endswith(".pb.h"):
        return "schemas"
    folders = [str(source.parent), part_of(source), ".", "sdk/include"]
    if source.parts[:2] == ("sdk", "emulator"):
        folders.append("sdk/emulator/include")
    for folder in folders:
        path = Path(os.path.normpath(Path(folder, header)))
        if (root / path).is_file() and not path.is_absolute():
            return part_of(path)
    # As it is installed, the embedding API stands beside the SDK.
    return "host" if Path(header).name in {"embed.h", "embed.hpp"} else None


def wrong_includes(root: Path) -> Iterator[str]:
    for folder, allowed in MAY_USE.items():
        for source, text in sources(root, folder):
            limits = (v for key, v in OUTSIDE_HEADERS.items() if str(source).startswith(key))
            outside = next(limits, ".*")
            for header in INCLUDE.findall(text):
                owner = owner_of(root, source, header)
                if owner is None:
                    if not re.fullmatch(rf"\w+|{outside}", header):
                        yield f"{source} includes {header}, of a library that it may not use"
                elif owner != part_of(source) and owner not in allowed:
                    yield f"{source} includes {header}, but {part_of(source)} may not use {owner}"


def wrong_host_order(root: Path) -> Iterator[str]:
    for source, text in sources(root, "host"):
        stage = Path(source.parts[1]).stem
        if stage not in HOST_ORDER:
            yield f"{source} is in no stage of the host; give {stage} its place in HOST_ORDER"
            continue
        later = HOST_ORDER[HOST_ORDER.index(stage) + 1 :]
        for header in INCLUDE.findall(text):
            beside = Path(os.path.normpath(source.parent / header))
            parts = (beside if (root / beside).is_file() else Path(header)).parts
            if parts[0] == "host" and (used := Path(parts[1]).stem) in later:
                yield f"{source} includes {header}, but {stage} comes before {used}"


def named_operators(root: Path, operators: set[str]) -> Iterator[str]:
    for source, text in sources(root, "host"):
        for name in sorted(operators.intersection(QUOTED_WORD.findall(text))):
            yield f"{source} names the operator {name}; ask the registry for a role"


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, env={**os.environ, "LC_ALL": "C"})


def needed_by(library: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", library))


def symbols_of(library: Path, which: str) -> list[str]:
    return output_of("nm", "--dynamic", which, "--format=just-symbols", library).split()


def wrong_host_links(host: Path) -> Iterator[str]:
    for name in needed_by(host):
        if not HOST_LINKS.match(name):
            yield f"{host.name} links {name}; a vendor's library belongs in a plugin"


def wrong_plugin_links(plugin: Path, host: Path) -> Iterator[str]:
    for name in filter(PLUGINS_NEVER_LINK.match, needed_by(plugin)):
        yield f"{plugin.name} links {name}, which is the host's"
    # The host also exports what it has instantiated of the standard library.
    of_host = {name for name in symbols_of(host, "--defined-only") if "opdock" in name}
    for name in sorted(of_host.intersection(symbols_of(plugin, "--undefined-only"))):
        yield f"{plugin.name} imports {name} from the host"
    for name in symbols_of(plugin, "--defined-only"):
        if name != "opdock_plugin_entry":
            yield f"{plugin.name} exports {name}"


def operators_of(build: Path) -> set[str]:
    listing = json.loads(output_of(build / "bin/opdock", "ops", "--json"))
    return {operator["name"] for operator in listing["operators"]}


def breaches(root: Path, build: Path) -> Iterator[str]:
    host = build / "lib/libopdock.so"
    plugins = sorted(build.glob("lib/opdock/*/*.so"))
    operators = operators_of(build)
    if not plugins or not operators:
        yield f"{build} has no plugins to check"
    yield from wrong_includes(root)
    yield from wrong_host_order(root)
    yield from named_operators(root, operators)
    yield from wrong_host_links(host)
    for plugin in plugins:
        yield from wrong_plugin_links(plugin, host)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit("\n".join(breaches(Path(__file__).resolve().parents[1], Path(sys.argv[1]))) or None)
