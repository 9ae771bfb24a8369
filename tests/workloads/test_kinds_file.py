"""The file of --workload-kinds."""

import jsonschema
import pytest
import yaml

from kubectl_secaudit.model.errors import InputError
from tests.builders import stream, template
from tests.report import schemas
from tests.workloads.helpers import load
from tests.workloads.operator_objects import unknown

HEADER = "apiVersion: secaudit.dev/v1alpha1\nkind: WorkloadKinds\n"
ENTRY = f"{HEADER}kinds:\n- group: example.com\n  kind: Pipeline\n"
SCHEMA = jsonschema.Draft202012Validator(schemas.published("workload-kinds"))


@pytest.fixture
def targets_with(tmp_path):
    def read(*texts):
        web = template()
        obj = unknown(patches=[{"name": "a", "pod": web}], roles={"main": web}, sample=web)
        (tmp_path / "in.yaml").write_text(stream(obj))
        paths = [tmp_path / f"kinds{index}.yaml" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return load(files=(str(tmp_path / "in.yaml"),), workload_kinds=tuple(map(str, paths)))

    return read


def test_the_paths_of_all_files_replace_the_search_by_shape(targets_with):
    texts = [
        f"{ENTRY}  templates:\n  - {path}\n" for path in ("spec.patches[].pod", "spec.roles.*")
    ]
    assert all(SCHEMA.is_valid(yaml.safe_load(text)) for text in texts)
    targets = targets_with(*texts)
    found = [each.subject.template for each in targets.workloads]
    assert found == ["spec.patches[a].pod", "spec.roles.main"]
    (sentence,) = targets.coverage.left_out
    assert "spec.sample" in sentence


@pytest.mark.parametrize("paths", ["[]", "[spec.mistyped]"])
def test_an_object_with_nothing_at_its_paths_is_counted(targets_with, paths):
    targets = targets_with(f"{ENTRY}  templates: {paths}\n")
    assert (targets.workloads, len(targets.coverage.without_template)) == ((), 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("- a", ":1: this is not a file for --workload-kinds"),
        (HEADER.replace("WorkloadKinds", "Exceptions"), ":1: this is not a file"),
        (HEADER.replace("v1alpha1", "v2"), ":1: apiVersion must be .* upgrade the plugin"),
        (HEADER, "kinds is missing"),
        (f"{HEADER}kinds: {{}}", ":3: kinds must be a list"),
        (f"{HEADER}kinds: [Pipeline]", r":3: kinds\[#0\] must be a map"),
        (ENTRY, r":4: kinds\[#0\].templates is missing"),
        (f"{ENTRY}  template: [spec.a]", ":6: .* is not a known key; write `templates`"),
        (f"{ENTRY}  templates: spec.a", ":6: .*templates must be a list"),
        (f"{ENTRY}  templates:\n  - spec.a[0]", r":7: .* must be a path such as"),
        (ENTRY.replace(".com", ".com/v1") + "  templates: []", ":4: .* with no version"),
        (ENTRY.replace("example.com", "apps") + "  templates: []", ":4: .* a custom resource"),
        (ENTRY.replace("Pipeline", "pipelines") + "  templates: []", ":5: .* such as RayCluster"),
    ],
)
def test_a_bad_file_is_an_error_with_its_line(targets_with, text, words):
    assert not SCHEMA.is_valid(yaml.safe_load(text))
    with pytest.raises(InputError, match=f"kinds0.yaml.*{words}"):
        targets_with(text)
