from tests.docs.policy_reference import PAGE, render


def test_the_policy_reference_matches_the_packs():
    assert PAGE.read_text() == render(), "run python -m tests.docs.policy_reference"
