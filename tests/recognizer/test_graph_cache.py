import os
import time

import pytest

from kaldiwrap.recognizer import graph_cache
from kaldiwrap.recognizer.graph_cache import get_cached_graph


def get_graph(name):
    return get_cached_graph(f"graphs/{name}", lambda directory: (directory / "HCLG.fst").write_bytes(bytes(100)))


@pytest.mark.parametrize(("limit", "value"), [("MAX_CACHED_GRAPHS", 3), ("MAX_CACHE_BYTES", 350)])
def test_lru_eviction_skips_graphs_in_use(monkeypatch, tmp_path, limit, value):
    monkeypatch.setenv("KALDIWRAP_CACHE", str(tmp_path))
    monkeypatch.setattr(graph_cache, limit, value)
    directories = [get_graph(name) for name in "abcde"]
    assert all(path.exists() for path in directories)
    for days, directory in zip(range(5, 0, -1), directories, strict=True):
        os.utime(directory, (time.time() - days * 86_400,) * 2)
    get_graph("a")
    get_graph("f")
    assert {path.name[0] for path in (tmp_path / "graphs").iterdir()} == set("aef")
    assert (get_graph("b") / "HCLG.fst").exists()
