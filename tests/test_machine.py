"""A hub's limits, and other people's load."""

from types import SimpleNamespace

import pytest
import torch

from grader import machine, threads

GB = 2**30


@pytest.fixture
def host(tmp_path, monkeypatch):
    """64 cores and 500 GB, until a control group says otherwise."""

    def limit(memberships, files):
        (tmp_path / "cgroup").write_text(memberships)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    return limit


V1 = "4:memory:/docker/abc\n1:cpu,cpuacct:/docker/abc\n0::/\n"


@pytest.mark.parametrize(
    ("memberships", "files", "cores", "workers"),
    [
        ("", {}, 64, 64),
        ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 64),
        ("0::/\n", {"cpu.max": "250000 100000"}, 2, 2),
        ("0::/\n", {"cpu.max": "50000 100000"}, 1, 1),
        ("0::/a/b\n", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4, 4),
        ("0::/\n", {"memory.max": 4 * GB, "memory.stat": f"anon {GB}\nfile {3 * GB}"}, 64, 4),
        ("0::/\n", {"memory.max": GB // 2}, 64, 1),
        # Inside a container, the group's own folder is mounted as the root.
        (V1, {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3, 3),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64, 64),
        (V1, {"memory/docker/abc/memory.limit_in_bytes": 2 * GB}, 64, 2),
    ],
)
def test_workers_follow_the_limits(host, memberships, files, cores, workers):
    host(memberships, files)
    assert (machine.usable_cores(), machine.usable_workers()) == (cores, workers)


class Machine:
    """Its clock moves only when it is told to."""

    def __init__(self, monkeypatch, cores, quota):
        self.threads, self.load, self.seconds, self.others = cores, 0, 0.0, 0.0
        self.fit = threads._Threads().fit
        monkeypatch.setattr(torch, "get_num_threads", lambda: self.threads)
        monkeypatch.setattr(torch, "set_num_threads", lambda n: setattr(self, "threads", n))
        monkeypatch.setattr(threads, "allowed_cores", lambda: list(range(cores)))
        monkeypatch.setattr(threads, "usable_cores", lambda: quota)
        clock = SimpleNamespace(
            monotonic=lambda: self.seconds, process_time=lambda: self.seconds, sleep=self.wait
        )
        monkeypatch.setattr(threads, "time", clock)
        monkeypatch.setattr(
            "psutil.cpu_times",
            lambda percpu: [SimpleNamespace(user=self.others, system=self.seconds)],
        )

    def wait(self, seconds):
        self.seconds += seconds
        self.others += self.load * seconds

    def threads_under(self, load):
        self.load = load
        self.wait(1)
        self.fit()
        return self.threads


def test_threads_give_way_to_other_work_and_come_back(monkeypatch):
    laptop = Machine(monkeypatch, cores=4, quota=4)
    assert [laptop.threads_under(load) for load in (3, 0.2, 1, 17, 0)] == [1, 4, 3, 1, 4]


@pytest.mark.parametrize(("quota", "most"), [(2, 2), (64, threads.MAX_THREADS)])
def test_threads_keep_within_a_quota(monkeypatch, quota, most):
    assert Machine(monkeypatch, cores=64, quota=quota).threads_under(0) == most


def test_a_users_own_setting_is_not_exceeded(monkeypatch):
    laptop = Machine(monkeypatch, cores=4, quota=4)
    laptop.threads_under(0)
    torch.set_num_threads(2)
    assert [laptop.threads_under(load) for load in (0, 4, 0)] == [2, 1, 2]
