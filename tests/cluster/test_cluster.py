import time

import pytest

STEPS = 2345  # of the job
WARMUP = 500


@pytest.fixture
def job(site):
    """The hosts and processes of two servers and then two worker groups, well past the warm-up."""
    hosts = [site.add_host() for _ in range(4)]
    processes = [site.serve(host)[0] for host in hosts[:2]]
    processes += [site.train(host, group) for group, host in enumerate(hosts[2:])]
    site.wait_for_steps(1, 200)
    return hosts, processes


def test_without_faults_each_batch_is_trained_once(site, job):
    site.check_result(*job[1][2:])
    assert site.steps_at(0) + site.steps_at(1) == STEPS


def test_the_first_group_stands_in_for_a_killed_one(site, job):
    _, (_, _, first, second) = job
    second.kill()
    site.check_result(first)
    assert site.steps_at(0) > (STEPS + WARMUP) / 2 + 1
    assert site.steps_at(0) + site.steps_at(1) >= STEPS


def test_the_first_group_is_killed_and_comes_back(site, job):
    hosts, (_, _, first, second) = job
    first.kill()
    site.wait_for_steps(1, 400)
    site.check_result(site.train(hosts[2], 0), second)


@pytest.mark.parametrize("number", [0, 1])
def test_a_killed_server_comes_back_on_another_host(site, job, number):
    _, processes = job
    processes[number].kill()
    _, heir = site.serve(site.add_host())
    assert (heir["server"], heir["restored"]) == (number, True)
    site.check_result(*processes[2:])


@pytest.mark.parametrize("victim", range(4), ids=["server 0", "server 1", "group 0", "group 1"])
def test_a_partition_outlasts_the_leases_and_heals(site, job, victim):
    hosts, processes = job
    hosts[victim].cut_off()
    time.sleep(8)
    hosts[victim].reconnect()
    site.check_result(*processes[2:])


def test_a_job_outlives_etcd(site, job):
    site.configure(etcd=None, servers=[status["name"].split()[-1] for status in site.statuses()])
    site.etcd.kill()
    site.check_result(*job[1][2:])


def test_a_job_ends_when_its_server_stays_away(site):
    site.configure(timeout_seconds=5, worker_groups=1, server_groups=1)
    host = site.add_host()
    site.serve(host)
    worker = site.train(site.add_host(), 0)
    site.wait_for_steps(0, 50)
    host.cut_off()
    assert worker.wait(30) == 1


@pytest.mark.parametrize("megabits", [8, 80])
def test_exchanges_stay_within_their_budget(site, megabits):
    site.configure(bandwidth_mbit_per_second=megabits, poll_interval_ms=10)
    hosts = [site.add_host(), site.add_host()]
    # A group shares its host with its server, so little but the exchanges is on the wire.
    for host in hosts:
        site.serve(host)
    for group, host in enumerate(hosts):
        site.train(host, group)
    site.wait_for_steps(1, 10)
    began, before = time.monotonic(), hosts[1].traffic()
    time.sleep(3)
    measured = (hosts[1].traffic() - before) * 8e-6 / (time.monotonic() - began)
    print(f"{measured:.1f} Mbit/s of {megabits}")
    assert megabits / 2 < measured < 1.1 * megabits
