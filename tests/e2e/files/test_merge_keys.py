"""A field that reaches kubectl through a merge key must reach the audit too."""

import pytest

POD = """\
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop}
spec:
  containers:
  - name: app
    image: example.com/app:1
    securityContext:
      MERGE: {privileged: true}
"""


# yq rewrites every `<<` as `!!merge <<`.
@pytest.mark.parametrize("key", ["<<", "!!merge <<", '!!merge "<<"', "! <<", "&anchor <<"])
def test_a_merged_privileged_flag_does_not_pass_the_gate(secaudit, key):
    flags = "--offline", "--passthrough", "--policy-pack", "baseline"
    result = secaudit("audit", *flags, "-f", "-", stdin=POD.replace("MERGE", key))
    assert (result.code, result.out_bytes) == (1, b"")
    assert "securityContext.privileged" in result.err
