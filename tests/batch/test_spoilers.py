import itertools
import random

from drift_bot.batch.measure import find_spoilers


def fit_without(*harmful):
    return lambda members: not any(set(group) <= set(members) for group in harmful)


def test_the_one_member_that_spoils_several_combinations_is_the_one_left_out():
    assert find_spoilers(tuple("abcd"), fit_without("ab", "ac")) == {"a": ("a", "b")}
    assert find_spoilers(tuple("abcd"), fit_without("bd")) == {"d": ("a", "b", "c", "d")}
    assert find_spoilers(tuple("abcd"), fit_without()) == {}


def test_what_is_kept_is_fit_and_each_spoiler_has_its_evidence():
    chance = random.Random(1)
    members = tuple("abcdef")
    combinations = [c for size in range(2, 7) for c in itertools.combinations(members, size)]
    for _ in range(300):
        # Any combination may be unfit, even one whose supersets are fit.
        unfit = set(chance.sample(combinations, chance.randrange(len(combinations) + 1)))
        spoilers = find_spoilers(members, lambda kept, unfit=unfit: kept not in unfit)
        kept = tuple(member for member in members if member not in spoilers)
        assert kept and kept not in unfit
        assert all(member in spoiled and spoiled in unfit for member, spoiled in spoilers.items())
