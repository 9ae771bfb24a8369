"""Sharing masked values between pods must never change what is shown."""

from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.apiserver.generated_names import stable_value
from kubectl_secaudit.diff.shown import shown_value
from kubectl_secaudit.model.field_path import descendants, named
from kubectl_secaudit.model.masking import MASK, mask_part

words = st.sampled_from(["mysql", "-phunter22", "--password", "hunter22", "token=abc123", "-v"])
names = st.sampled_from(["DB_PASSWORD", "LEVEL", "kube-api-access-4w5m6"])
containers = st.fixed_dictionaries(
    {"name": names},
    optional={
        "command": st.lists(words, max_size=2),
        "args": st.lists(words, max_size=3),
        "env": st.lists(st.fixed_dictionaries({"name": names, "value": words}), max_size=3),
        "volumeMounts": st.lists(st.fixed_dictionaries({"name": names, "mountPath": words})),
    },
)


@given(st.lists(containers, max_size=2), st.dictionaries(names, words))
def test_every_part_of_a_pod_is_shown_as_if_it_were_masked_afresh(containers, annotations):
    pod = {"metadata": {"annotations": annotations}, "spec": {"containers": containers}}
    for path, value in descendants(pod):
        afresh = stable_value(mask_part(value, path, pod))
        assert repr(shown_value(value, path, pod)) == repr(afresh)


def test_sidecars_that_differ_in_one_variable_share_the_others():
    def shown_variables(port):
        env = [{"name": "PORT", "value": port}, {"name": "PASSWORD", "value": "hunter22"}]
        path = ("spec", "containers", named("proxy"))
        return shown_value({"name": "proxy", "env": env}, path, {})["env"]

    one, other = shown_variables("80"), shown_variables("81")
    assert [each["value"] for each in (*one, *other)] == ["80", MASK, "81", MASK]
    assert one[1] is other[1]
