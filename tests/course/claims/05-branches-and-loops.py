assert tape_bytes(either, 2.0) == 0 and "if x > 1.0:" in stage("reverse", either, 2.0)
assert tape_bytes(tent, 0.2, 6) == 6
assert "tape.push(saved_stop)" in stage("augmented", heron, 2.0)
assert "saved_stop = tape.pop()" in stage("reverse", heron, 2.0).splitlines()[1]
assert "in reversed(range(saved_stop))" in stage("reverse", heron, 2.0)
assert (grad_heron(2.0), grad_heron(1.0)) == approx((0.5 / 2**0.5, 1.0))
assert adlab.grad(times)(0.0, 3.0) == 0


def untaped_heron(a):
    r = adlab.stop_gradient(heron(a))
    return (r + a / r) / 2


assert tape_bytes(untaped_heron, 1e6) <= 16
assert adlab.grad(untaped_heron)(4.0) == approx(0.25)
