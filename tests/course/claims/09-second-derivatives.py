typed, twice = stage("typed", slope, 1.0, 3), stage("reverse", slope, 1.0, 3)
assert typed.count("for ") == 2 and "def sines_augmented" in typed and "def sines_reverse" in typed
reverse_reverse = twice.partition("def sines_reverse_reverse")[2].partition("def ")[0]
assert " in range(n)" in reverse_reverse and "d_tape.push(" in reverse_reverse
tangents = adlab.explain(adlab.hvp(sines), 1.0, 1.0, 3).stages["tangent"].text
assert tangents.count("for ") == 2 and tangents.count("new_tape()") == 1 and "d_y_dot" in tangents
assert np.linalg.norm(newton[-1] - 1) < 1e-12 and np.linalg.norm(descent[-1] - 1) > 0.1
assert np.argmax(np.linalg.norm(np.diff(newton, axis=0), axis=1)) == 1
