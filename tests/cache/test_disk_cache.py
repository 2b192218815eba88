"""New processes that share a disk cache. Each prints its results beside plain Python's."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from adlab.support import disk

MODEL = """
import dataclasses
import numpy as np

RATE = 0.5

class TooFar(Exception):
    pass

@dataclasses.dataclass
class Cell:
    gain: float

    def __call__(self, x, power=2):
        return self.gain * np.exp(-RATE * x) ** power

def pick(x, i):
    if i > 10:
        raise TooFar(i)
    return x[i]

def loss(x, i, draws):
    return np.sum(Cell(x[0])(x)) + pick(x, i) * draws.pop() + np.sum(np.sqrt(np.where(x > 1, x - 1, 0 * x + 1)))
"""
SCRIPT = """
import collections, json, traceback
import numpy as np
import adlab, model

def draws():
    return collections.deque([2.0])

x, gradient = np.array([0.3, 0.7, 1.5]), adlab.grad(model.loss)
got = gradient(x, 1, draws())
compiled = gradient.last_compile.compiled
expected = [(model.loss(x + h, 1, draws()) - model.loss(x - h, 1, draws())) / 2e-6 for h in 1e-6 * np.eye(3)]
np.testing.assert_allclose(got, expected, rtol=1e-6)
for i, kind in ((5, IndexError), (20, model.TooFar)):
    lines = []
    for function in (gradient, model.loss):
        try:
            function(x, i, draws())
        except kind as error:
            entries = traceback.extract_tb(error.__traceback__)
            lines.append((str(error), [(e.lineno, e.name) for e in entries if e.filename == model.__file__]))
    assert lines[0] == lines[1], lines
print(json.dumps(sorted(compiled)))
"""
EVERY = ["Cell.__call__", "loss", "pick"]


@pytest.fixture
def process(tmp_path):
    def run(model=MODEL, script=SCRIPT, warning="", **settings):
        if model is not None:
            (tmp_path / "model.py").write_text(model)
            (tmp_path / "script.py").write_text(script)
        environment = {**os.environ, "ADLAB_CACHE_DIR": str(tmp_path / "cache"), **settings}
        done = subprocess.run(
            [sys.executable, "-B", "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert warning in done.stderr if warning else not done.stderr
        return json.loads(done.stdout)

    return run


def entries(root):
    return sorted(path for path in root.rglob("*") if path.is_file())


def test_a_new_process_is_warm_unless_the_code_changed(process, tmp_path):
    assert process() == EVERY
    assert process(f"# Moved.\n\n{MODEL.replace('RATE = 0.5', 'RATE = 0.8')}") == []
    for old, new in [("x[i]", "x[i] ** 2"), ("power=2", "power=3"), ("RATE = 0.5", "RATE = np.float32(0.5)")]:
        assert process(MODEL.replace(old, new)) == EVERY
    assert process() == []
    assert all(not path.stat().st_mode & 0o077 for path in (tmp_path / "cache").rglob("*"))


def test_damage_costs_only_time(process, tmp_path):
    process()
    for k, path in enumerate(entries(tmp_path / "cache")):
        stored = path.read_bytes()
        flipped = stored[:-9] + bytes([stored[-9] ^ 1]) + stored[-8:]
        path.write_bytes([b"", stored[: len(stored) // 2], flipped][k % 3])
    assert process() == EVERY
    assert process() == []


def test_processes_at_once(process):
    process(ADLAB_CACHE_LIMIT="0")
    with ThreadPoolExecutor(3) as pool:
        assert all(compiled in (EVERY, []) for compiled in pool.map(process, [None] * 3))
    assert process() == []


def test_a_loaded_program_is_compiled_after_all_for_a_nan_or_the_explorer(process):
    model = "import numpy as np\ndef root(x):\n    return np.sum(np.where(x > 0, np.sqrt(x), 0.0))"
    script = (
        "import adlab, json, model, os, numpy as np\ngradient = adlab.grad(model.root)\n"
        "assert gradient(np.array([4.0, 1.0])).tolist() == [0.25, 0.5]\n"
        "print(json.dumps(gradient.last_compile.compiled))\n"
        "if 'MORE' in os.environ:\n"
        "    assert gradient(np.array([4.0, 0.0])).tolist() == [0.25, 0.0]\n"
        "    assert 'sqrt' in adlab.explain(model.root, np.ones(2)).stages['typed'].text"
    )
    assert process(model, script) == ["root"]
    assert process(model, script, MORE="1") == []


def test_a_loaded_program_draws_from_the_generators_of_its_process(process):
    model = "import random, numpy as np\ndef noisy(x):\n    return x * np.random.rand() * random.random()"
    script = (
        "import adlab, json, model, os, random, numpy as np\ngradient, results = adlab.grad(model.noisy), []\n"
        "for function in (gradient, model.noisy):\n"
        "    random.seed(os.environ['SEED']), np.random.seed(int(os.environ['SEED']))\n"
        "    results.append(function(1.0))\n"
        "np.testing.assert_allclose(*results)\n"
        "print(json.dumps(gradient.last_compile.compiled))"
    )
    assert process(model, script, SEED="1") == ["noisy"]
    assert process(model, script, SEED="2") == []


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ADLAB_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_the_size_is_bounded_and_the_least_recently_used_go(cache, monkeypatch):
    monkeypatch.setenv("ADLAB_CACHE_LIMIT", "100000")
    (cache / "notes.txt").write_text("not adlab's")
    keys = [disk.key_of(str(k)) for k in range(100)]
    for k, key in enumerate(keys):
        disk.store(key, bytes(5000))
        os.utime(next(cache.rglob(key)), (k, k))
        assert disk.load(keys[0]) == bytes(5000)
        assert sum(path.stat().st_size for path in entries(cache)) <= 100_000
    assert [disk.load(key) is not None for key in (keys[1], keys[-2])] == [False, True]
    assert (cache / "notes.txt").exists()


@pytest.mark.parametrize(("variable", "below"), [("XDG_CACHE_HOME", "adlab"), ("HOME", ".cache/adlab")])
def test_the_default_folder_is_the_documented_one(variable, below, tmp_path, monkeypatch):
    monkeypatch.delenv("ADLAB_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    disk.store(key := disk.key_of("default"), b"kept")
    assert [path.parents[1] for path in tmp_path.rglob(key)] == [tmp_path / below]


def test_a_folder_that_others_can_write_to_is_not_used(cache):
    key = disk.key_of("entry")
    disk.store(key, b"code")
    assert disk.load(key) == b"code"
    next(cache.iterdir()).chmod(stat.S_IRWXU | stat.S_IRWXO)
    assert disk.load(key) is None


def test_a_cache_that_cannot_be_written_is_still_read(cache, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError  # Permissions alone would not stop root.

    old, new = disk.key_of("old"), disk.key_of("new")
    disk.store(old, b"old")
    for name in ("utime", "open", "replace"):
        monkeypatch.setattr(os, name, refuse)
    disk.store(new, b"new")
    assert (disk.load(old), disk.load(new)) == (b"old", None)


def test_a_file_in_place_of_the_folder(process, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    assert process(warning="ADLAB_CACHE_DIR") == EVERY
