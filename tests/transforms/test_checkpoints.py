"""Checkpointing gives the taped gradient, from a smaller tape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adlab

U, C = np.random.default_rng(0).uniform(0.1, 0.9, size=(2, 20))


def fresh_arrays(c, u, steps):
    previous = u
    for _ in steps():
        new = 2 * u - previous
        new[1:-1] += c[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u = u, new
    return np.sum(u * u)


def rotating_buffers(c, u, steps):
    a, b, record = u, u.copy(), np.zeros(200, u.dtype)
    energy = 0.0
    for t in steps():
        b[1:] = np.sin(a[:-1] * c[1:]) + 0.5 * a[1:]
        a, b = b, a
        record[t] = a[3]
        energy += a[5] * b[6]
    c *= c
    return energy + np.sum(record**2) + np.sum(a * c)


def small_state(c, u, steps):
    weights = [c[k] for k in range(len(c))]
    for t in steps():
        v = np.array([u[0], u[1]]) * weights[t % 20]
        u[0], u[1] = np.cos(v[1]), v[0] + u[2]
    weights.append(2.0)
    v *= v
    return np.sum(v)


@pytest.mark.parametrize("f", [fresh_arrays, rotating_buffers, small_state])
def test_a_checkpointed_loop_matches_a_complex_step(f):
    gradient = adlab.value_and_grad(f, (0, 1))
    for count, snapshots in [(1, 3), (9, 1), (67, 1), (200, 2), (200, 4), (131, 1000)]:

        def steps():
            return adlab.checkpointed(range(count), snapshots)  # noqa: B023

        ours, plain = (C.copy(), U.copy()), (C.copy(), U.copy())
        value, (by_c, by_u) = gradient(*ours, steps)
        assert value == pytest.approx(f(*plain, steps))
        assert_allclose(ours, plain, atol=1e-12)
        slope = f(C + 1e-30j * U, U + 1e-30j * C, steps).imag / 1e-30
        assert by_c @ U + by_u @ C == pytest.approx(slope, rel=1e-8)


def test_the_peak_counts_what_is_taped_when_code_runs_again():
    @adlab.checkpoint
    def advance(x, steps):
        for _ in range(steps):
            x = x + 0.001 * np.sin(x)
        return x

    def in_blocks(x, blocks, steps):
        for _ in range(blocks):
            x = advance(x, steps)
        return x

    # The last block's steps, on top of the earlier blocks' snapshots.
    assert adlab.explain(in_blocks, 1.5, 10, 100).tape_bytes == 8 * (100 + 9)
    assert adlab.explain(in_blocks, 1.5, 10, 1).tape_bytes == 8 * 10


@pytest.mark.parametrize("snapshots", [1, 2, 5])
def test_the_copies_of_the_state_do_not_grow_with_the_steps(snapshots):
    def relax(start, steps):
        u = start.copy()
        for _ in adlab.checkpointed(range(steps), snapshots):
            u[0] = np.sin(u[0] + u[1])
        return u[0]

    start = np.ones(10_000)
    # Besides the snapshots: the state, its shadow, and the final state that is put back.
    assert adlab.explain(relax, start, 1000).tape_bytes < (snapshots + 3.1) * start.nbytes


def test_the_tape_shrinks_and_the_explorer_says_why():
    taped = adlab.explain(fresh_arrays, C, U, lambda: range(10_000))
    recomputed = adlab.explain(fresh_arrays, C, U, lambda: adlab.checkpointed(range(10_000)))
    assert recomputed.tape_bytes * 50 < taped.tape_bytes
    assert all(stage.text for stage in recomputed.stages.values())
    assert "snapshot" in recomputed.stages["tape"].text


def test_side_effects_in_a_checkpointed_loop_happen_once(capsys):
    def walk(x, rng):
        for t in adlab.checkpointed(range(2, 82, 2), snapshots=2):
            x = np.sin(x) + rng.normal()
            print(t)
        return x * rng.normal()

    slope = adlab.grad(walk)(0.3, np.random.default_rng(0))
    assert capsys.readouterr().out.split() == [str(t) for t in range(2, 82, 2)]
    assert slope == pytest.approx(walk(0.3 + 1e-30j, np.random.default_rng(0)).imag / 1e-30, rel=1e-9, abs=0)


@adlab.checkpoint
def layer(x, w):
    x *= w
    return np.sin(x) * x, x[1:]


def stack(x, w):
    for _ in range(3):
        x, tail = layer(x, w)
        tail *= 2
        x[1:] += tail
    return np.sum(x)


def test_a_checkpointed_function_may_write_to_and_return_its_argument():
    assert layer.__name__ == "layer"
    by_x, by_w = adlab.grad(stack, (0, 1))(U.copy(), C)
    assert by_x @ C + by_w @ U == pytest.approx(stack(U + 1e-30j * C, C + 1e-30j * U).imag / 1e-30)


@pytest.mark.long
def test_second_derivatives_pass_through_checkpoints():
    def f(x):
        for _ in adlab.checkpointed(range(30), 2):
            x = np.sin(x) * 1.1
        return stack(x, C)

    gradient = adlab.grad(f)
    expected = (gradient(U + 1e-6 * C) - gradient(U - 1e-6 * C)) / 2e-6
    assert_allclose(adlab.hvp(f)(U, C), expected, atol=1e-8)
    assert_allclose(adlab.grad(lambda x: gradient(x) @ C)(U), expected, atol=1e-8)


def test_what_cannot_be_recomputed_is_refused():
    def appends(x, n):
        seen = []
        for _ in adlab.checkpointed(range(n)):
            seen.append(x * x)
        return sum(seen)

    def leaves_early(x, n):
        for _ in adlab.checkpointed(range(n)):
            x *= x
            if x < 0.1:
                break
        return x

    with pytest.raises(adlab.CompileError, match="preallocated array"):
        adlab.grad(appends)(0.5, 50)
    with pytest.raises(adlab.CompileError, match="end early"):
        adlab.grad(leaves_early)(0.5, 50)


def test_second_derivatives_through_recomputed_random_draws(capsys):
    def walk(x, rng, loop):
        for t in loop(range(30)):
            x = np.sin(x) + 0.1 * x * rng.normal()
            if t == 3:
                print("once")
        return np.sum(x * x)

    def slope(x, rng, loop):
        return adlab.grad(walk)(x, rng, loop) @ v

    x, v, gradient = np.array([0.3, 0.7]), np.array([1.0, -2.0]), adlab.grad(walk)
    up, down = (gradient(x + h * v, np.random.default_rng(0), lambda steps: steps) for h in (1e-6, -1e-6))
    capsys.readouterr()
    for product in (lambda *rest: adlab.hvp(walk)(x, v, *rest), lambda *rest: adlab.grad(slope)(x, *rest)):
        found = product(np.random.default_rng(0), adlab.checkpointed)
        np.testing.assert_allclose(found, (up - down) / 2e-6, rtol=1e-5)
        assert capsys.readouterr().out == "once\n"
