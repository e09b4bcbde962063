import random

import pytest

from drift_bot.blame.search import Search

UNITS = [f"p{n:02}" for n in range(64)]
STABILITY_RENDERS = 4


def run(outcome, units=UNITS, forces=None):
    forces = {unit: frozenset((forces or {}).get(unit, ())) for unit in units}
    tried = []

    def trial(mix):
        assert all(forces[unit] <= mix for unit in mix), "an inconsistent mix"
        assert mix not in tried
        tried.append(mix)
        return outcome(mix)

    found = Search(units, forces, trial).run()
    return found, len(tried) - 2  # base and head are known


def independent(*culprits):
    return lambda mix: mix & set(culprits)


@pytest.mark.parametrize("culprit", UNITS)
def test_one_culprit_in_64_takes_at_most_20_renders(culprit):
    found, trials = run(independent(culprit))
    assert (found.culprits, found.confirmed) == ([culprit], True)
    assert trials + STABILITY_RENDERS <= 20


@pytest.mark.parametrize(
    "shape",
    [
        independent,
        lambda a, b: lambda mix: {a, b} <= mix,
        lambda a, b: lambda mix: bool({a, b} & mix),
    ],
    ids=["independent", "only together", "either gives the same drift"],
)
def test_any_two_culprits_in_64_take_at_most_34_renders(shape):
    chance = random.Random(1)
    for pair in [UNITS[:2], UNITS[-2:], *(chance.sample(UNITS, 2) for _ in range(150))]:
        found, trials = run(shape(*pair))
        assert (set(found.culprits), found.confirmed) == (set(pair), True)
        assert trials + STABILITY_RENDERS <= 34


def test_a_single_unit_takes_no_trial():
    found, trials = run(independent("a"), ["a"])
    assert (found.culprits, found.confirmed, trials) == (["a"], True, 0)


def test_a_good_first_guess_takes_two_trials():
    assert run(independent(UNITS[0]))[1] == 2


def test_culprits_are_found_under_any_bounds_between_packages():
    chance = random.Random(2)
    for _ in range(300):
        units = [f"u{n}" for n in range(chance.randint(2, 12))]
        forces = {}
        for index, unit in enumerate(units):
            direct = [other for other in units[:index] if chance.random() < 0.2]
            forces[unit] = {*direct, *(far for other in direct for far in forces[other])}
        culprits = set(chance.sample(units, chance.randint(1, min(3, len(units)))))
        chance.shuffle(units)
        found, _ = run(independent(*culprits), units, forces)
        assert (set(found.culprits), found.confirmed) == (culprits, True)
        assert found.held == {unit for unit in units if culprits & {unit, *forces[unit]}}


def test_mixes_that_are_no_evidence_never_convict_or_clear_wrongly():
    chance = random.Random(3)
    confirmed = 0
    for _ in range(300):
        culprit, one, other = chance.sample(UNITS[:12], 3)

        def outcome(mix, culprit=culprit, one=one, other=other):
            return None if one in mix and other not in mix else culprit in mix

        found, _ = run(outcome, UNITS[:12])
        assert set(found.culprits) <= {culprit}
        assert culprit in (*found.culprits, *found.suspects)
        confirmed += found.confirmed
    assert confirmed > 150


def test_when_trials_give_out_the_rest_are_suspects():
    budget = iter(range(5))
    found, _ = run(lambda mix: None if next(budget, None) is None else "p40" in mix)
    assert (found.culprits, found.confirmed) == ([], False)
    assert "p40" in found.suspects
    assert "p00" not in found.suspects
