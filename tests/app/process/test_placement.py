"""The number of workers, and the threads of each."""

import pytest

from starcast.app.process import placement
from starcast.app.settings import Settings
from starcast.model.errors import StarcastError


@pytest.mark.parametrize(
    ("overrides", "cpu_count", "memory_mib", "expected_threads"),
    [
        ({}, 1, 8192, [1]),
        ({}, 2, 8192, [2, 2]),
        ({}, 8, 256, [8]),
        ({}, 8, 512, [8]),
        ({}, 8, 1536, [4, 4, 4, 4]),
        ({}, 64, 65_536, [8] * 16),
        ({"max_queue_bytes": 1 << 30}, 8, 1536, [8]),
        ({"threads": 3}, 8, 8192, [1, 1, 1]),
        ({"engine": "numpy"}, 8, 8192, [8]),
        ({"workers": 3}, 7, 512, [3, 2, 2]),
        ({"workers": 5}, 2, 8192, [1, 1]),
    ],
)
def test_place_workers_follows_cpus_and_memory(
    overrides, cpu_count, memory_mib, expected_threads, monkeypatch
):
    monkeypatch.setattr(placement, "get_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(placement, "get_memory_limit", lambda: memory_mib << 20)
    worker_settings = placement.place_workers(Settings(device="cpu", **overrides))
    assert [settings.threads for settings in worker_settings] == expected_threads


def test_place_workers_without_temp_directory_allows_only_one():
    assert len(placement.place_workers(Settings(device="cpu", threads=4), False)) == 1
    with pytest.raises(StarcastError, match="TMPDIR"):
        placement.place_workers(Settings(device="cpu", threads=4, workers=2), False)


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_get_memory_limit_reads_cgroup(name, tmp_path):
    host_limit = placement.get_memory_limit(tmp_path)
    (tmp_path / "memory").mkdir()
    for value, expected in [(1 << 20, 1 << 20), ("max", host_limit), (1 << 62, host_limit)]:
        (tmp_path / name).write_text(f"{value}\n")
        assert placement.get_memory_limit(tmp_path) == expected
