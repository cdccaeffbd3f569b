"""A server whose only link to etcd is etcd's proxy, which the tests then take away."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from clusters import (
    answers,
    free_port,
    needs_grpc,
    serve,
    start_etcd,
    statuses,
    until,
    write,
    write_job,
)

pytest_plugins = ["clusters"]
pytestmark = [
    needs_grpc,
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("etcd"), reason="etcd is not installed"),
]

LEASE = 2


@pytest.fixture
def start_proxy(spawn):
    """Also writes direct.json and proxied.json, which differ in their way to etcd."""
    etcd, proxy = start_etcd(spawn), f"127.0.0.1:{free_port()}"
    for path, endpoint in [("direct.json", etcd), ("proxied.json", proxy)]:
        settings = {"etcd": {"endpoints": [endpoint]}, "checkpoints": {"interval_seconds": 1000}}
        write(path, settings | {"lease_seconds": LEASE})
    words = "grpc-proxy", "start", f"--endpoints={etcd}", f"--listen-addr={proxy}"
    words += (f"--advertise-client-url={proxy}",)
    return lambda: spawn(*words, program="etcd", stderr=subprocess.DEVNULL)


def serve_through_proxy(spawn, *words):
    """at.json then names it without etcd."""
    process, (server,) = serve(spawn, "proxied.json", *words)
    write("at.json", {"servers": [server["address"]]})
    return process


def test_a_server_keeps_its_lease_and_without_checkpoints_answers_only_then(spawn, start_proxy):
    proxy = start_proxy()
    serve_through_proxy(spawn)
    time.sleep(1.5 * LEASE)
    until(lambda: answers("direct.json"))
    proxy.kill()
    until(lambda: not answers("at.json"))
    start_proxy()
    until(lambda: answers("direct.json"))


def test_a_server_that_has_lost_etcd_hands_all_it_has_to_its_successor(opdock, spawn, start_proxy):
    proxy = start_proxy()
    old = serve_through_proxy(spawn, "--checkpoint-dir", "saved")
    proxy.kill()
    until(lambda: not answers("direct.json"))
    opdock("train", write_job(), "--cluster", "at.json")
    (before,) = statuses(opdock, "at.json")

    serve(spawn, "direct.json", "--checkpoint-dir", "saved")
    assert not answers("at.json")
    assert statuses(opdock, "direct.json")[0]["checksum"] == before["checksum"]
    assert old.wait(60) == 1


def test_a_frozen_server_neither_answers_nor_saves_once_it_is_replaced(opdock, spawn, start_proxy):
    proxy = start_proxy()
    old = serve_through_proxy(spawn, "--checkpoint-dir", "saved")
    opdock("train", write_job(), "--cluster", "at.json")
    proxy.kill()
    old.send_signal(signal.SIGSTOP)
    try:
        serve(spawn, "direct.json", "--checkpoint-dir", "saved")
        saved = Path("saved/server-0.checkpoint").read_bytes()
    finally:
        old.send_signal(signal.SIGCONT)
    assert not answers("at.json")
    assert old.wait(60) == 1
    assert Path("saved/server-0.checkpoint").read_bytes() == saved
