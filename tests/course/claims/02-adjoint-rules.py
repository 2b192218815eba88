arguments = 2.0, np.array([1.0, 2.0, 3.0])
assert stage("typed", scaled_sum, *arguments, argnums=(0, 1)).count("for ") == 2
fused = stage("reverse", scaled_sum, *arguments, argnums=(0, 1))
assert fused.count("for ") == 1 and "d_s += d_result * x[i]" in fused

assert grad_f(0.5, 2.0) == approx(f_by_hand(0.5, 2.0)[1:])
tidied = stage("reverse", f, 0.5, 2.0, argnums=(0, 1))
assert "d_c + d_a * y" in tidied and "d_b" not in tidied and "0.0" not in tidied
assert "check(abs(a) != inf)" in stage("typed", f, 0.5, 2.0)
