from tests.policy import reference


def test_the_policy_reference_matches_the_packs():
    assert reference.PAGE.read_text() == reference.render(), "run python -m tests.policy.reference"
