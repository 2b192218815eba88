"""Answers that differed from plain Python in silence. Each must be right, or refused."""

import json

import numpy as np
import pandas as pd
import scipy.integrate
import scipy.sparse

import adlab


def agrees(f, *rest, reset=lambda: None, x=0.7, may_refuse=True):
    def plain(v):
        reset()
        return f(v, *rest)

    want = plain(x), (plain(x + 1e-6) - plain(x - 1e-6)) / 2e-6
    reset()
    try:
        got = adlab.value_and_grad(f)(x, *rest)
    except adlab.CompileError:
        assert may_refuse
        return
    assert np.allclose(got, want, rtol=1e-4), f"want {want}, got {got}"


RATES = np.ones(1)
PARAMS = {"k": 1.0}


def rhs(t, y):
    return -RATES[0] * y


def from_dict(t):
    return PARAMS["k"] * t


def test_solve_ivp_callback_reads_global_array():
    def f(x):
        RATES[0] = x
        return scipy.integrate.solve_ivp(rhs, (0, 1), [1.0], rtol=1e-10, atol=1e-12).y[0, -1] + x

    agrees(f)


def test_quad_callback_reads_global_dict():
    def f(x):
        PARAMS["k"] = x * x
        return scipy.integrate.quad(from_dict, 0, 1)[0] + x

    agrees(f, reset=lambda: PARAMS.update(k=1.0))


W = np.ones(3)


class Model:
    def energy(self):
        return float(W @ W)

    def safe_energy(self):
        try:
            return self.energy()
        except ValueError:
            return 0.0


def test_try_method_reads_global_through_another_method():
    def f(x):
        W[:] = x
        return Model().safe_energy() + x

    agrees(f)


MATRIX = scipy.sparse.csr_matrix(np.eye(3))
ENTRIES = MATRIX.data


def test_sparse_entries_written_through_an_alias():
    def f(x):
        ENTRIES[:] = x
        return np.sum(MATRIX @ np.ones(3)) + x

    agrees(f)


class Schedule:
    lr = 1.0


SCHEDULE = Schedule()


def advance():
    try:
        SCHEDULE.lr *= 0.5
    except ValueError:
        pass


def test_try_helper_changes_global_object():
    def f(x):
        total = 0.0
        for _ in range(3):
            advance()
            total += x * SCHEDULE.lr
        return total

    agrees(f, reset=lambda: setattr(SCHEDULE, "lr", 1.0))


SCALES = np.ones(3)


class Annealer:
    def heat(self):
        SCALES[:] = 5.0

    def safe_heat(self):
        try:
            self.heat()
        except ValueError:
            pass


def test_python_overwrites_a_global_that_the_reverse_pass_reads():
    def f(x):
        total = np.sum(SCALES * x * x)
        Annealer().safe_heat()
        return total

    agrees(f, reset=lambda: SCALES.fill(3.0), x=1.0)


def test_dict_value_changed_while_looping():
    def f(x):
        flow = {"a": x, "b": 2.0, "c": 1.0}
        downstream = {"a": "b", "b": "c"}
        for name, value in flow.items():
            if name in downstream:
                flow[downstream[name]] += value * x
        return flow["c"]

    agrees(f)


def batches():
    buffer = np.zeros(2)
    for i in range(3):
        buffer[:] = i + 1
        yield buffer


def test_first_call_with_a_loader_that_reuses_its_buffer():
    def loss(x, loader):
        total = 0.0
        for batch in loader:
            total += np.sum(x * batch)
        return total * json.loads("1.0")

    assert adlab.grad(loss)(1.0, batches()) == loss(1.0, batches()) == 12.0


def test_float32_gradient_of_a_broadcast_parameter():
    a = np.random.default_rng(0).random(10**7, dtype=np.float32) + np.float32(1)

    def f(w, a):
        return np.mean((a + w) ** 2)

    want = 2 * np.mean(a + np.float32(1.5))
    got = adlab.grad(f)(np.float32([1.5]), a)[0]
    assert abs(got / want - 1) < 1e-5, (want, got)


A = pd.Series([1.0, 2.0, np.nan, 4.0, 3.0], [4, 2, 0, 1, 3])
B = pd.Series([0.5, 1.5, 2.5, -1.0, 2.0], [4, 2, 0, 1, 3])


def test_clip_with_a_missing_bound():
    agrees(lambda x: (x * B).clip(lower=A).sum())


def test_in_tests_the_index():
    agrees(lambda x: x if 4 in x * B else 0.0)


def test_accumulate_keeps_labels():
    agrees(lambda x: np.maximum.accumulate(x * B)[0])


def test_to_numpy_is_a_view():
    def f(x):
        r = x * B
        v = r.to_numpy()
        r[4] = 9.0
        return v[0] + r[4] * x

    agrees(f)


def plain_helper():
    pass


def test_hasattr_of_a_function():
    def f(x):
        return x * (2.0 if hasattr(plain_helper, "scale") else 1.0)

    g = adlab.grad(f)
    g(1.0)
    plain_helper.scale = 2.0
    assert g(1.0) == f(1.0)


def test_common_type_changes_a_dtype():
    def f(x):
        a = np.full(3, 0 if x < 1 else 0.5)
        a[0] = 2.7
        return x * a[0]

    agrees(f)
