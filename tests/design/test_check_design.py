"""scripts/check_design.py notices each kind of breach, and nothing else."""

import os
import subprocess
from pathlib import Path

import check_design
import pytest

BUILD = Path(os.environ["OPDOCK"]).parents[1]
HOST = BUILD / "lib/libopdock.so"
HEADERS = [
    "sdk/include/opdock/plugin.hpp",
    "host/host.hpp",
    "train/job.hpp",
    "plugins/cpu/simd/rows.hpp",
    "conformance/case.hpp",
    "tests/support/support.hpp",
]


@pytest.fixture
def plant(tmp_path):
    """Adds a file to a small tree, and returns the tree."""

    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
        return tmp_path

    for header in HEADERS:
        write(header, "")
    return write


@pytest.mark.parametrize(
    ("source", "header", "cause"),
    [
        ("plugins/cpu/a.cpp", '"host/host.hpp"', "plugins/cpu may not use host"),
        ("plugins/cpu/a.cpp", "<host/host.hpp>", "may not use host"),
        ("plugins/cpu/a.cpp", '"../../host/host.hpp"', "may not use host"),
        ("plugins/cpu/a.cpp", "<opdock/embed.h>", "may not use host"),
        ("plugins/cpu/a.cpp", '"opdock/net.pb.h"', "may not use schemas"),
        ("plugins/cpu/a.cpp", "<tbb/parallel_for.h>", "a library"),
        ("plugins/cuda/a.cu", '"../cpu/simd/rows.hpp"', "plugins/cuda may not use plugins/cpu"),
        ("sdk/include/opdock/a.hpp", '"host/host.hpp"', "sdk may not use host"),
        ("sdk/include/opdock/a.hpp", "<cuda_runtime.h>", "a library"),
        ("host/run/a.cpp", "<cudnn.h>", "a library"),
        ("host/run/a.cpp", '"train/job.hpp"', "host may not use train"),
        ("host/run/a.cpp", '"plugins/cpu/simd/rows.hpp"', "may not use plugins/cpu"),
        ("train/a.cpp", '"conformance/case.hpp"', "train may not use conformance"),
        ("conformance/a.cpp", '"train/job.hpp"', "conformance may not use train"),
        ("python/a.cpp", '"tests/support/support.hpp"', "python may not use tests"),
    ],
)
def test_an_include_that_points_the_wrong_way(plant, source, header, cause):
    (breach,) = check_design.wrong_includes(
        plant(source, f"#include <vector>\n#include {header}\n")
    )
    assert breach.startswith(source) and cause in breach


@pytest.mark.parametrize(
    ("source", "header", "cause"),
    [
        ("host/passes/a.cpp", "host/run/session.hpp", "passes comes before run"),
        ("host/compile/a.cpp", "host/bind/arena.hpp", "compile comes before bind"),
        ("host/core/a.cpp", "host/devices/device.hpp", "core comes before devices"),
        ("host/net/a.cpp", "../host.hpp", "net comes before host"),
        ("host/misc/a.cpp", "vector", "in no stage"),
    ],
)
def test_a_stage_of_the_host_that_uses_a_later_one(plant, source, header, cause):
    plant("host/run/a.cpp", '#include "host/passes/graph.hpp"\n#include "host/host.hpp"\n')
    (breach,) = check_design.wrong_host_order(plant(source, f'#include "{header}"\n'))
    assert breach.startswith(source) and cause in breach


def test_includes_that_the_design_allows(plant):
    plant("plugins/cpu/conv/a.cpp", '#include "simd/rows.hpp"\n#include <opdock/plugin.hpp>\n')
    plant("plugins/cuda/a.cu", '#include <cudnn.h>\n// #include "host/host.hpp"\n')
    root = plant("pserver/a.cpp", '#include "train/job.hpp"\n#include "opdock/pserver.pb.h"\n')
    assert list(check_design.wrong_includes(root)) == []


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ('if (op.type == "Relu") {}', ["Relu"]),
        ('add("http://", "RoIAlign@1", "sgd_update");', ["RoIAlign", "sgd_update"]),
        (r'parse("op { type: \"Sum\" }");', ["Sum"]),
        ('// Unlike "Relu".\nfail("Load a plugin first"); /* "Sum" */', []),
    ],
)
def test_an_operator_that_the_host_names(plant, code, named):
    root = plant("host/passes/a.cpp", code)
    found = check_design.named_operators(root, check_design.operators_of(BUILD))
    assert [breach.split()[4] for breach in found] == [f"{name};" for name in named]


def library(path, source, *options):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, "-Wl,--no-as-needed", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def test_a_host_that_links_a_vendor(tmp_path):
    library(tmp_path / "libcudart.so", "int launch;")
    host = library(tmp_path / "host.so", "int run;", f"-L{tmp_path}", "-lcudart", "-lm")
    (breach,) = check_design.wrong_host_links(host)
    assert "links libcudart.so" in breach


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("", [f"-L{HOST.parent}", "-lopdock"], "links libopdock.so"),
        ("int opdock_version(); static int (*f)() = opdock_version;", [], "imports opdock_version"),
        ("int helper;", [], "exports helper"),
    ],
)
def test_a_plugin_that_uses_more_than_the_sdk(tmp_path, source, options, cause):
    plugin = library(tmp_path / "p.so", source + "void opdock_plugin_entry(void) {}", *options)
    (breach,) = check_design.wrong_plugin_links(plugin, HOST)
    assert cause in breach
