"""The globs of exceptions files, in which only `*` is special."""

from functools import lru_cache


def matches(glob: str, text: str) -> bool:
    """No regular expression, so no glob can make this slow."""
    if "*" not in glob:
        return glob == text
    first, *middle, last = glob.split("*")
    position, end = len(first), len(text) - len(last)
    if position > end or not text.startswith(first) or not text.endswith(last):
        return False
    for part in middle:
        position = text.find(part, position, end)
        if position < 0:
            return False
        position += len(part)
    return True


# An injector gives every workload the same findings, so the same pairs come again and again.
@lru_cache(maxsize=16384)
def matches_any(globs: tuple[str, ...], text: str) -> bool:
    return any(matches(glob, text) for glob in globs)
