import os

import pytest

from boxsieve import InvalidInput
from boxsieve.running.cpu import cores


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, [1]),
        (
            "4:cpu,cpuacct:/docker/1f",
            {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"},
            [3],
        ),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_quotas_are_read_from_either_version_of_control_groups(tmp_path, groups, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cores.cpu_quotas(tmp_path)) == quotas


def test_the_thread_limit_is_the_variable_or_else_the_least_of_cores_and_quotas(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(cores, "cpu_quotas", lambda: [8, 4])
    for text, limit in (("", 4), ("9", 9)):
        monkeypatch.setenv("BOXSIEVE_THREADS", text)
        assert cores.thread_limit() == limit
    monkeypatch.setenv("BOXSIEVE_THREADS", "all")
    with pytest.raises(InvalidInput, match="BOXSIEVE_THREADS must be"):
        cores.thread_limit()
