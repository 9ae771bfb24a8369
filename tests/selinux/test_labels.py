from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_secaudit.selinux.labels import Label, is_private, labels_conflict, reaches, same_level

seeded = settings(derandomize=True, deadline=None, max_examples=60)
categories = st.lists(st.integers(0, 6), min_size=1, max_size=4)
texts = st.text("sc0129:,.-", max_size=12) | st.text(max_size=6)


def level(numbers):
    return "s0:" + ",".join(f"c{number}" for number in numbers)


@seeded
@given(categories, categories)
def test_a_process_reaches_subsets_of_its_categories(process, file):
    assert reaches(level(process), level(file)) == (set(process) >= set(file))
    assert same_level(level(process), level(file)) == (set(process) == set(file))


@seeded
@given(texts, texts)
def test_any_text_is_a_level_that_compares_as_text_for_a_mount(one, other):
    assert labels_conflict(Label(level=one), Label(level=other)) == (one != other)
    assert same_level(one, other) == same_level(other, one)
    assert reaches(one, one) == bool(one)


def test_only_a_narrow_level_is_private():
    assert is_private("s0:c26,c5")
    assert not any(map(is_private, ["", "s0", "s0:c0.c1023", "s0-s0:c1,c2", "secret"]))
