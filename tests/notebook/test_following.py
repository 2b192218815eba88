"""`grad_f` is the gradient of whatever `f` now is."""


def test_the_default_name_follows_the_function_and_a_given_one_does_not(run_cell):
    run_cell("def q(x):\n    return x * x")
    run_cell("%grad --quiet q(3.0)\n%grad --quiet --name kept q(3.0)\nouter = adlab.jit(lambda x: grad_q(x))")
    assert run_cell("[outer(3.0) for _ in range(3)], grad_q(3.0)").value == "([6.0, 6.0, 6.0], 6.0)"
    assert run_cell("def q(x):\n    return x**3\nouter(3.0), grad_q(3.0), kept(3.0)").value == "(27.0, 27.0, 6.0)"
    assert run_cell("import pickle\npickle.loads(pickle.dumps(grad_q))(2.0), grad_q").value == (
        "(12.0, <adlab gradient q>)"
    )
    assert run_cell("q = 1.0\ngrad_q(3.0)").error == "TypeError"
    assert run_cell("del q\ngrad_q(3.0)").error == "NameError"


def test_it_follows_a_method_and_finds_its_parameter_by_name(run_cell):
    model = "class Spring:\n    def pull(self, {}):\n        return {} * k * x\nspring = Spring()"
    run_cell(model.format("x, k", 1))
    run_cell("%grad --quiet --wrt k spring.pull(2.0, 3.0)")
    assert run_cell("grad_pull(2.0, 3.0)").value == "2.0"
    run_cell(model.format("k, x", 10))
    assert run_cell("grad_pull(2.0, 3.0)").value == "30.0"
