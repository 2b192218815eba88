"""`%%grad` names a zero that hides something."""

BISECTION = """%%grad
def root(a):
    low, high = 0.0, 4.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return low

def loss(p):
    print("called")
    return {}

loss(np.array([2.0, 3.0]))"""


def test_a_bisection_beside_another_path_to_the_result(run_cell):
    ran = run_cell(BISECTION.format("p[0] * root(p[0]) + p[1]"))
    assert "`middle * middle < a` steers a search" in ran.printed and "line 6" in ran.printed
    assert "the gradient gives 1.414" in ran.printed and ran.printed.count("called") == 1


def test_a_bisection_with_a_newton_step_gets_no_remark(run_cell):
    ran = run_cell(BISECTION.format("(root(p[0]) + p[0] / root(p[0])) / 2"))
    assert not ran.error and len(ran.printed.splitlines()) == 2


def test_zero_times_infinity(run_cell):
    ran = run_cell("%grad --name g (lambda x: np.sin(np.sqrt(x)) ** 2)(0.0)")
    assert "`np.sqrt(x)` is zero times infinity" in ran.printed
    ran = run_cell("%grad --name g (lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)))(np.array([-1.0, 0.0, 2.0]))")
    assert not ran.error and len(ran.printed.splitlines()) == 1
