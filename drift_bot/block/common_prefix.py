"""How far some sequences agree from their start."""

from collections.abc import Sequence


def common_prefix_length(first: Sequence[object], *others: Sequence[object]) -> int:
    """The sequences must be of one type: all strings, all bytes, all lists or all tuples."""
    low, high = 0, min(map(len, (first, *others)))
    while low < high:  # comparing slices is far quicker than a Python loop over a large block
        middle = (low + high + 1) // 2
        if all(other[low:middle] == first[low:middle] for other in others):
            low = middle
        else:
            high = middle - 1
    return low
