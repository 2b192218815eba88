from IPython.utils.capture import capture_output

assert [slope(x) for x in (-1e-9, 0.0, 1e-9)] == [1, 2, 1]
repeated = np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 4.0], [6.0, 8.0]])
assert np.isnan(grad_path_length(repeated)).all(axis=1).tolist() == [False, True, True, False]
assert adlab.grad(lambda x: np.hypot(x, x))(0.0) == 0
assert adlab.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0.0)))(np.array([-1.0, 4.0])).tolist() == [0, 0.25]

assert grad_bisect_root(2.0) == 0 and "# active" not in stage("activity", bisect_root, 2.0)
with capture_output() as shown:
    get_ipython().run_line_magic("grad", "bisect_root(2.0)")
assert "only through a comparison" in shown.stdout
assert not adlab.check(bisect_root, 2.0)
assert adlab.check(root, 2.0)
assert tape_bytes(root, 2.0) <= 16
