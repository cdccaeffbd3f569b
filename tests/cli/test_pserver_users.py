"""Without TLS, servers on loopback serve only the user who started them."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from clusters import OPDOCK, answers, needs_grpc, serve, write, write_job

pytest_plugins = ["clusters"]
pytestmark = needs_grpc


def as_nobody(*words):
    user = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
    return subprocess.run([OPDOCK, *words], capture_output=True, text=True, **user)


@pytest.fixture
def ask_as_nobody():
    try:
        as_nobody("--version").check_returncode()
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this user cannot run opdock as another")
    with tempfile.NamedTemporaryFile("w") as hostfile:
        os.chmod(hostfile.name, 0o644)

        def ask(address):
            Path(hostfile.name).write_text(address)
            assert answers("--hostfile", hostfile.name)
            return as_nobody("pserver", "--status", "--hostfile", hostfile.name)

        yield ask


def check_refused(done):
    assert done.returncode == 1
    assert "only the user who started it" in done.stderr


def test_the_servers_of_a_job_refuse_other_users(spawn, ask_as_nobody):
    words = "train", write_job(epochs=10**6), "--cluster", write("cluster.json", {})
    job = spawn(*words, stderr=subprocess.PIPE)
    assert job.stderr.readline().startswith("epoch 1/")
    check_refused(ask_as_nobody(Path("out/job/hostfile").read_text()))
    assert Path("out/job/checkpoints/server-0.checkpoint").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "words", ["--local", "", "--listen localhost:0", "--listen 127.0.0.2:0", "--listen [::1]:0"]
)
def test_a_server_refuses_other_users(spawn, ask_as_nobody, words):
    if "::1" in words:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("loopback has no IPv6 address")
    _, (server,) = serve(spawn, *words.split())
    check_refused(ask_as_nobody(server["address"]))


def test_an_insecure_server_serves_other_users(spawn, ask_as_nobody):
    _, (server,) = serve(spawn, "--local", "--insecure")
    assert ask_as_nobody(server["address"]).returncode == 0
