import os

import pytest

import nearkin
from logs import planted, write_csv
from nearkin import InputError, machine

MIB = 1 << 20
V2 = {
    "proc/self/cgroup": "0::/pod/job",
    "sys/fs/cgroup/pod/job/memory.max": "max",
    "sys/fs/cgroup/pod/job/cpu.max": "max 100000",
    "sys/fs/cgroup/pod/memory.max": 100 * MIB,
    "sys/fs/cgroup/pod/memory.current": 70 * MIB,
    "sys/fs/cgroup/pod/memory.stat": f"anon {20 * MIB}\nfile {50 * MIB}\nshmem {40 * MIB}",
    "sys/fs/cgroup/pod/cpu.max": "50000 100000",
}
V1 = {  # in a container, its own group is mounted as the root
    "proc/self/cgroup": "4:memory:/docker/a1\n2:cpu,cpuacct:/docker/a1\n1:name=systemd:/",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 100 * MIB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": 70 * MIB,
    "sys/fs/cgroup/memory/memory.stat": f"total_cache {50 * MIB}\ntotal_shmem {40 * MIB}",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 100_000,
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100_000,
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_a_containers_limits_bind_and_its_tmpfs_is_not_free(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (machine.available_memory(tmp_path), machine.usable_cores(tmp_path)) == (40 * MIB, 1)


def test_without_limits_the_whole_machine_counts(tmp_path):
    assert machine.usable_cores(tmp_path) == len(os.sched_getaffinity(0))
    assert machine.available_memory(tmp_path) > 100 * MIB


def test_a_file_too_large_to_read_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 100_000)
    with pytest.raises(InputError, match=r"Reading the 4,501 rows of .* GiB .* fewer events"):
        nearkin.read(write_csv(planted(), tmp_path / "log.csv"))
