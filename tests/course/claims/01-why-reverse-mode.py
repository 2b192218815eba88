assert 1e-10 < min(errors) < 1e-7
assert f_forward(x, 1.0)[1] == approx(exact, rel=1e-15)
point = np.linspace(0, 1, 9)
assert stage("reverse", energy, point).count("for ") == 1
assert "reversed(" in stage("reverse", energy, point)
for method in methods.values():
    assert method(point) == approx(by_differences(point), abs=1e-6)
