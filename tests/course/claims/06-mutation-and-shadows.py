def start():
    return np.array([2.0, 3.0, 4.0])


assert grad_overwrite(start()).tolist() == [0, 12, 9]
assert "d_a[0] = 0.0" in stage("reverse", overwrite, start())
assert grad_through_a_view(start()).tolist() == [12, 0, 6]
for line in ("d_tail = view(d_a", "d_a[1] +=", "= d_tail[0]"):
    assert line in stage("reverse", through_a_view, start())
assert [tape_bytes(function, np.ones(1000)) for function in (into_another, in_place)] == [0, 8000]
assert u[60] == approx(d_u[10]) and np.argmax(d_u) < 60
assert adlab.grad(tangle)(start()).tolist() == [3, 9, 0]
