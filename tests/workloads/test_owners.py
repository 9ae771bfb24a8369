import pytest

from kubectl_secaudit.workloads.owners import ObjectKey, top_owner


def key(name):
    return ObjectKey("shop", "example.com", "Thing", name) if name else None


def controllers(text):
    """`a>b b>` says that b controls a, and that nothing controls b."""
    pairs = (pair.split(">") for pair in text.split())
    return {key(owned): key(owner) for owned, owner in pairs}


@pytest.mark.parametrize(
    ("start", "workloads", "intermediates", "top"),
    [
        ("a", "a>", "", "a"),
        ("a", "a>b b>c c>", "", "c"),
        ("a", "a>b b>operator", "", "b"),
        ("a", "b>", "a>b", "b"),
        ("a", "a>b c>", "b>c", "c"),
        ("a", "a>b", "b>operator", "a"),
        ("a", "b>", "", None),
        ("a", "", "a>b", None),
        (None, "a>", "", None),
        # Cycles.
        ("a", "a>a", "", "a"),
        ("a", "a>b b>a", "", "a"),
        ("b", "a>b b>a", "", "b"),
        ("a", "a>b b>c c>b", "", "b"),
        ("a", "b>a", "a>b", "b"),
        ("a", "a>b", "b>c c>b", "a"),
        ("a", "", "a>b b>a", None),
    ],
)
def test_top_owner(start, workloads, intermediates, top):
    assert top_owner(key(start), controllers(workloads), controllers(intermediates)) == key(top)
