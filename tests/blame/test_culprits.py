"""What the report says of the culprits, on observations that are written out here."""

from tests.measure.observed import CONFIG, Side, judge


def blame_for(names, describe, config=CONFIG, needs=None):
    """Each name goes from 1 to 2. `describe` gives a tool's fields, from the names at 2."""

    def program(has):
        fields = describe({name for name in has if has[name] == "2"})
        if not isinstance(fields, dict):
            fields = {"description": str(fields)}
        return [{"name": "t", "inputSchema": {"type": "object"}, **fields}]

    def side(version):
        packages = {name: f"{version} {(needs or {}).get(name + version, '')}" for name in names}
        return Side(program, {"drift-bot.toml": config}, **packages)

    return judge(side("1"), side("2"))[1]


def test_two_packages_that_drift_only_together():
    entry = blame_for("abcd", lambda new: {"a", "c"} <= new)
    assert (entry.culprits, entry.blame.confirmed, entry.blame.innocent) == (("a", "c"), True, 2)
    assert entry.blame.hold == "drift-bot hold a c"


def test_packages_tied_to_the_culprit_by_bounds_are_held_with_it():
    needs = {"a1": "b:<2", "a2": "b:>=2", "c2": "b:>=2"}
    blame = blame_for("abcd", lambda new: "b" in new, needs=needs).blame
    assert [(one.name, one.held_with) for one in blame.culprits] == [("b", ("a", "c"))]
    assert (blame.held, blame.innocent, blame.note) == (("a", "b", "c"), 1, None)


def test_the_package_behind_an_mcp_field_is_not_called_innocent():
    def fields(new):
        return {"description": str("a" in new), "annotations": {"readOnlyHint": "b" in new}}

    entry = blame_for("ab", fields)
    assert (entry.culprits, entry.blame.field_culprits) == (("a",), ("b",))
    assert (entry.blame.innocent, entry.blame.held) == (0, ("a",))


def test_the_culprit_of_a_crash():
    entry = blame_for("abc", lambda new: 1 / ("b" not in new))
    assert (entry.verdict, entry.culprits) == ("broken", ("b",))


def test_a_mix_that_crashes_where_head_does_not_is_no_evidence():
    entry = blame_for("ab", lambda new: 1 / (len(new) != 1) + len(new))
    assert (entry.culprits, entry.blame.suspects) == ((), ("a", "b"))
    assert "could not be installed or run" in entry.blame.note


def test_out_of_time_the_rest_are_suspects():
    blame = blame_for("ab", lambda new: "b" in new, f"blame-seconds = 1e-9\n{CONFIG}").blame
    assert (blame.suspects, blame.confirmed, blame.hold) == (("a", "b"), False, None)
    assert "blame-seconds" in blame.note
