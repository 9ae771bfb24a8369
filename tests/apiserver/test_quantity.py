import contextlib
import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.apiserver.quantity import canonical_quantity, parse_quantity

SUFFIXES = ["", *"numkMGTPE", *(f"{c}i" for c in "KMGTPE"), "e0", "e3", "E3", "e-3", "e+2", "e-7"]
NUMBERS = ["0", "0.0", "1", "+1", "01", "1.", ".5", "1.5", "1.500", "1.001", "1000", "1024", "0.1"]
NOT_QUANTITIES = ["", "1K", "1GB", "1gi", "1 Gi", "1.2.3", "1e", "1e1.5", "0x10", "1,5", "٣", True]


def sampled():
    generator = random.Random(1)
    numbers = [
        f"{generator.randrange(10 ** generator.randint(1, 7))}{fraction}"
        for fraction in ("", "", "000", ".25", ".000000001", ".125") * 5
    ]
    spelt = [number + suffix for number in NUMBERS + numbers for suffix in SUFFIXES]
    # Go's quantities stop being exact beyond 64 bits.
    return [*(q for q in spelt if parse_quantity(q) < 2**63), 2, 0.5, 1e-7, 1e15, " 1Gi "]


def pod_template(quantities):
    container = {"name": "app", "image": "app"}
    spec = {
        "volumes": [
            {"name": f"v{n}", "emptyDir": {"sizeLimit": q}} for n, q in enumerate(quantities)
        ],
        "containers": [
            {**container, "name": f"c{n}", "resources": {"limits": {"cpu": q}}}
            for n, q in enumerate(quantities)
        ],
    }
    metadata = {"name": "sample"}
    return {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": metadata,
        "template": {"spec": spec},
    }


def test_spells_as_the_server_does(cluster):
    quantities = sampled()
    spec = cluster.create(pod_template(quantities), dry_run=True)["template"]["spec"]
    wrong = []
    for quantity, volume, container in zip(
        quantities, spec["volumes"], spec["containers"], strict=True
    ):
        # Resource lists are rounded to thousandths, and other quantities to billionths.
        ours = canonical_quantity(quantity), canonical_quantity(quantity, precision=3)
        theirs = volume["emptyDir"]["sizeLimit"], container["resources"]["limits"]["cpu"]
        if ours != theirs:
            wrong.append((quantity, ours, theirs))
    assert wrong == []


@pytest.mark.parametrize("text", NOT_QUANTITIES)
def test_refuses_what_the_server_refuses(cluster, text):
    path = "/api/v1/namespaces/default/podtemplates?dryRun=All"
    assert cluster.request("POST", path, pod_template([text]), check=False).status == 400
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [("500m", Fraction(1, 2)), ("1.5Gi", 3 * 2**29), ("-2k", -2000), ("1E", 10**18), ("1E3", 1000)],
)
def test_values_are_exact(text, value):
    assert parse_quantity(text) == value


@given(st.integers(-(10**6), 10**6), st.sampled_from(SUFFIXES))
def test_the_canonical_spelling_keeps_the_value_and_is_final(number, suffix):
    canonical = canonical_quantity(f"{number}{suffix}")
    assert parse_quantity(canonical) == parse_quantity(f"{number}{suffix}")
    assert canonical_quantity(canonical) == canonical


@given(st.text("0123456789.+-eEKMim ", max_size=8) | st.floats() | st.integers())
def test_anything_is_a_quantity_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        error = abs(parse_quantity(canonical_quantity(text)) - parse_quantity(text))
        assert error < Fraction(1, 10**9)
