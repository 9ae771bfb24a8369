from tests.docs.check_reference import PAGE, render


def test_the_check_reference_matches_the_checks():
    assert PAGE.read_text() == render(), "run python -m tests.docs.check_reference"
