"""Counts and lists of names, as they are written in a sentence."""

from collections.abc import Sequence


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def all_of(names: Sequence[object]) -> str:
    """Such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(map(str, names[:-1])), str(names[-1])]))


def first_of(names: Sequence[object], most: int) -> str:
    """Such as `a, b and 3 more`, or `a, b` where those are all."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
