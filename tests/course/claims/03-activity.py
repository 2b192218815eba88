def active_names(function, *arguments, argnums=0):
    lines = stage("activity", function, *arguments, argnums=argnums).splitlines()
    return {line.split()[0] for line in lines if line.endswith("# active")}


assert active_names(damp, 1.5, 0.3) == {"y"}
assert active_names(damp, 1.5, 0.3, argnums=1) == {"scale", "y"}
assert "not varied" in drawn("activity", damp, 1.5, 0.3) and "not useful" in drawn("activity", damp, 1.5, 0.3)
assert [adlab.explain(grow, 1.0, 1.0, 1000, argnums=k).tape_bytes for k in (0, 1)] == [0, 8000]
assert "state[1]" in active_names(packed, 1.0, 0.01, 100)
assert active_names(cost, 1.5, 2.0) & set("abcdefg") == {"b", "g"}
