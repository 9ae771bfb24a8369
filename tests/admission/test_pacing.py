import pytest

from kubectl_secaudit.admission.pacing import next_limit


@pytest.mark.parametrize(
    ("limit", "in_flight", "share_of_timeout", "expected"),
    [
        (1, 1, 0.01, 2),
        (4, 4, 0.3, 5),
        (4, 2, 0.01, 4),
        (1, 1, 0.3, 1),
        (8, 8, 0.5, 4),
        (4, 8, 0.9, 4),
        (1, 1, 2.0, 1),
    ],
    ids=[
        "a quick reply adds one",
        "five would still be served in half the timeout",
        "a reply that did not test the limit",
        "two would take more than half",
        "a slow reply halves it",
        "replies of one wave halve it once",
        "never below one",
    ],
)
def test_next_limit(limit, in_flight, share_of_timeout, expected):
    assert next_limit(limit, in_flight, share_of_timeout) == expected
