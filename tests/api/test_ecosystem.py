"""Flattening, pickling, worker processes and threads."""

import linecache
import pickle
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import adlab

CELL = """
import numpy as np
import adlab

def residuals(theta, shard):
    return (shard - theta[0]) / np.exp(theta[1])

def likelihood(theta, shard):
    "Gaussian."
    return np.sum(residuals(theta, shard) ** 2 / 2 + theta[1])

@adlab.jit
def power(x, n):
    return x * power(x, n - 1) if n else 1.0

class Model:
    def __init__(self, theta):
        self.theta = theta

    def loss(self, shard):
        return likelihood(self.theta, shard)

PASSWORD = "not for workers"

def task(shard):
    return adlab.grad(lambda theta: likelihood(theta, shard))(np.array([0.3, -0.2]))

def of_model(model, shard):
    return model.loss(shard)
"""
THETA, SHARDS = np.array([0.3, -0.2]), list(np.random.default_rng(0).normal(size=(6, 50)))


@pytest.fixture(scope="module")
def notebook():
    """As IPython runs a cell: its source is in no file, so no other process can find it."""
    name, namespace = "<ipython-input-7-0123456789ab>", {"__name__": "__main__"}
    linecache.cache[name] = (len(CELL), None, CELL.splitlines(keepends=True), name)
    exec(compile(CELL, name, "exec"), namespace)
    return namespace


def closed_form(data):
    z = (data - THETA[0]) / np.exp(THETA[1])
    return [-np.sum(z) / np.exp(THETA[1]), np.sum(1 - z * z)]


def test_a_gradient_from_a_cell_sums_over_shards_on_dask(notebook):
    gradient, data = adlab.grad(notebook["likelihood"]), np.concatenate(SHARDS)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        total = sum(client.gather([client.submit(gradient, THETA, shard) for shard in SHARDS]))
        made_there = client.submit(notebook["task"], data).result()
    assert_allclose(made_there, total)
    assert_allclose(total, gradient(THETA, data))
    assert_allclose(total, closed_form(data))


def test_a_hessian_from_a_cell_runs_on_joblib(notebook):
    hessian = adlab.hessian(notebook["likelihood"])
    parts = joblib.Parallel(n_jobs=2)(joblib.delayed(hessian)(THETA, shard) for shard in SHARDS[:2])
    assert sum(parts)[0, 0] == pytest.approx(100 * np.exp(-2 * THETA[1]))


def test_functions_and_classes_that_are_sent_as_arguments_keep_their_source(notebook):
    calls = [
        joblib.delayed(adlab.jvp)(notebook["likelihood"], (THETA, SHARDS[0]), (np.array([1.0, 0.0]), None)),
        joblib.delayed(adlab.grad(notebook["of_model"]))(notebook["Model"](THETA), SHARDS[0]),
    ]
    (_, slope), by_model = joblib.Parallel(n_jobs=2)(calls)
    assert slope == pytest.approx(closed_form(SHARDS[0])[0])
    assert_allclose(by_model.theta, closed_form(SHARDS[0]))


def test_a_plain_function_takes_only_its_own_source_and_needs_no_adlab(notebook):
    sent = cloudpickle.dumps(notebook["Model"])
    assert b"def loss" in sent
    assert b"not for workers" not in sent
    assert b"adlab" not in sent


def test_plain_pickle_keeps_options_names_and_recursion(notebook):
    both = pickle.loads(pickle.dumps(adlab.value_and_grad(notebook["likelihood"], argnums=(0,))))
    assert (both.__name__, both.__doc__) == ("likelihood", "Gaussian.")
    assert_allclose(both(THETA, SHARDS[0])[1], [closed_form(SHARDS[0])])
    assert pickle.loads(pickle.dumps(adlab.grad(notebook["power"])))(2.0, 3) == 12


def test_several_threads_call_one_function(notebook):
    gradient = adlab.grad(notebook["likelihood"])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda shard: gradient(THETA, shard), SHARDS * 50))
    assert_allclose(found, [closed_form(shard) for shard in SHARDS] * 50)


def test_a_structure_flattens_and_comes_back_in_python_and_in_compiled_code():
    def f(p):
        return np.sum(p["w"][p["rows"]] ** 2) * p["b"][0] * p["n"]

    tree = {"w": np.arange(6, dtype=np.float32).reshape(2, 3), "rows": np.array([1]), "b": (2.0, "x"), "n": 3}
    vector, unravel = adlab.ravel_pytree(tree)
    assert_allclose(vector, [0, 1, 2, 3, 4, 5, 2])
    doubled = unravel(2 * vector)
    assert (doubled["w"].dtype, doubled["w"][1, 2], doubled["b"], doubled["n"]) == (np.float32, 10, (4.0, "x"), 3)
    expected = [0, 0, 0, 36, 48, 60, 150]
    assert_allclose(adlab.ravel_pytree(adlab.grad(f)(tree))[0], expected)
    assert_allclose(adlab.grad(lambda v: f(unravel(v)))(vector), expected)
    with pytest.raises(ValueError, match="7 numbers"):
        adlab.jit(unravel)(vector[1:])
