"""A GPU is slower for a while after memory is freed, and nothing is timed until that is over."""

import sys
from types import SimpleNamespace

from opperf.measure import runner


def test_releasing_memory_waits_for_as_much_as_both_libraries_freed(monkeypatch):
    reserved, waits = [5e9, 2e9], []
    pool = SimpleNamespace(free_bytes=lambda: 1e9, free_all_blocks=lambda: None)
    cuda = SimpleNamespace(memory_reserved=lambda: reserved[0], empty_cache=lambda: reserved.pop(0))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(get_default_memory_pool=lambda: pool))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(runner.time, "sleep", waits.append)
    runner.release_memory()
    assert waits == [4e9 / runner.SETTLING_RATE]
