"""How many threads the pool takes, on stand-ins for a container and for Apple's Accelerate."""

import os
import threading
import warnings
from types import SimpleNamespace

import pytest

from tinyct import TinyctWarning, backend
from tinyct.training.distributed import Ranks
from tinyct_kernels import pool

VERSION_1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/", {}, 64),
        ("0::/a/b", {"a/cpu.max": "400000 100000\n", "a/b/cpu.max": "max 100000\n"}, 4),
        ("2:cpu,cpuacct:/docker/a", VERSION_1 | {"cpu,cpuacct/cpu.cfs_quota_us": "200000\n"}, 2),
        ("2:cpu,cpuacct:/", VERSION_1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_a_cpu_quota_caps_the_threads(tmp_path, monkeypatch, own, files, cores):
    for name, text in (files | {"own": f"3:memory:/other\n{own}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(pool, "CGROUPS", tmp_path)
    monkeypatch.setattr(pool, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(pool, "_cores", pool._cores.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert pool.size() == cores
    monkeypatch.setattr(backend, "launch", lambda: backend.Launch(0, 2, 0, 2))
    assert Ranks(SimpleNamespace(rank=0, size=2)).threads() == max(cores // 2, 1)


def test_a_blas_that_cannot_be_limited_is_told_from_a_missing_extra(monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setattr(pool, "_controller", lambda: None)
    with pytest.warns(TinyctWarning, match="pip install threadpoolctl"):
        backend.threads(2)

    monkeypatch.setattr(pool, "_controller", lambda: SimpleNamespace(lib_controllers=[]))
    together = threading.Barrier(2, timeout=30)
    with pytest.warns(TinyctWarning, match="Accelerate, set VECLIB_MAXIMUM_THREADS"), backend.threads(2):
        assert sorted(backend.parallel_map(lambda _: together.wait(), range(2), "cpu")) == [0, 1]

    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "1")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        backend.threads(2)
