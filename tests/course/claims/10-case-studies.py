assert d_layer.name is None
assert layer.weights(sequences).mean(axis=0) == approx(np.eye(6)[::-1], abs=0.1)
signature = stage("typed", surprise, layer, sequences, symbols[:, ::-1]).splitlines()[0]
assert signature.count("float64[") == 3 and "name" not in signature

assert norm.batches_seen == 200 and not d_norm.running_mean.any()
assert misfit(weights, norm, x, y) < 0.02 * y.var()

outer = stage("typed", unlikeliness, np.zeros(5), cloud).partition("\n\n")[0]
assert outer.count("for ") == 1 and "logpdf(mean, cov, view(" in outer
assert fitted.mean == approx(cloud.mean(axis=1), abs=1e-5)
assert fitted.cov == approx(np.cov(cloud, bias=True), abs=1e-5)
