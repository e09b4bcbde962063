import pytest

from drift_bot.block import common_prefix_length


@pytest.mark.parametrize("kind", [str, list, str.encode])
def test_every_length_of_agreement(kind):
    text = "abcdefghi"
    for length in range(len(text) + 1):
        assert common_prefix_length(kind(text), kind(text[:length])) == length
        assert common_prefix_length(kind(text), kind(text), kind(text[:length] + "?hi")) == length
