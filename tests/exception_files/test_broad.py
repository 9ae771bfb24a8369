"""What the recorded entries for a source accept later, and what they do not."""

import jsonschema
import pytest
import yaml

from kubectl_secaudit.exception_files.match import apply_exceptions
from kubectl_secaudit.exception_files.read import read_entries
from kubectl_secaudit.exception_files.write import can_record, record
from tests.builders import container
from tests.exception_files.injected import (
    HARMFUL,
    HARMLESS,
    UNPROVEN,
    diffed,
    mesh,
    named,
    report_of,
    securing,
    setting,
)
from tests.report import schemas

PRIVILEGED = HARMFUL["privileged"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "exceptions.yaml"


@pytest.fixture
def recorded(file):
    def write(*workloads):
        record(str(file), filter(can_record, report_of(*workloads).all_findings()))
        jsonschema.validate(yaml.safe_load(file.read_text()), schemas.published("exceptions"))
        entries = read_entries(file.read_bytes(), file.name, pytest.fail)
        assert passes(entries, *workloads)
        return entries

    return write


def passes(entries, *workloads):
    report = report_of(*workloads)
    assert report.exit_code == 1
    return apply_exceptions(report, entries).exit_code == 0


def fleet(*mutators, size=5, **options):
    return [diffed(*mutators, name=f"web-{number}", **options) for number in range(size)]


def test_the_entries_do_not_grow_with_the_workloads(recorded):
    entries = recorded(*fleet(mesh, size=30))
    assert len(entries) == 4
    assert {each.reason for each in entries} == {"Added by mesh.example.com; not yet reviewed."}
    assert not any(each.globs.keys() & {"source", "workload", "namespace"} for each in entries)


@pytest.mark.parametrize("name", [*HARMLESS, *HARMFUL])
def test_a_later_version_of_the_injector(recorded, name):
    later = diffed(mesh, {**HARMLESS, **HARMFUL}[name], name="new")
    assert passes(recorded(diffed(mesh)), later) is (name in HARMLESS)


def test_a_list_is_covered_whether_or_not_the_template_has_it(recorded, file):
    full = {
        "app": {"env": [{"name": "A", "value": "1"}]},
        "initContainers": [container("setup")],
        "volumes": [{"name": "data", "emptyDir": {}}],
    }
    assert passes(recorded(diffed(mesh)), diffed(mesh, **full))
    file.unlink()
    assert passes(recorded(diffed(mesh, **full)), diffed(mesh))


def test_a_reason_names_no_source_without_proof(recorded):
    entries = recorded(diffed(mesh, source=UNPROVEN))
    assert {each.reason for each in entries} == {
        "Added by one of mesh.example.com, other.example.com; not yet reviewed."
    }
    assert passes(entries, diffed(mesh))


def test_a_rare_privileged_copy_is_accepted_only_where_it_is(recorded):
    entries = recorded(*fleet(mesh), diffed(mesh, PRIVILEGED, name="debug"))
    assert not passes(entries, diffed(mesh, PRIVILEGED, name="web-1"))


def test_recording_again_does_not_take_the_only_new_finding_for_the_usual(recorded):
    recorded(*fleet(mesh))
    entries = recorded(*fleet(mesh), diffed(mesh, PRIVILEGED, name="debug"))
    assert len(entries) == 5
    assert not passes(entries, diffed(mesh, PRIVILEGED, name="web-1"))


def test_two_common_forms_are_both_accepted(recorded):
    others = [diffed(mesh, PRIVILEGED, name=f"old-{number}") for number in range(4)]
    assert passes(recorded(*fleet(mesh), *others), diffed(mesh, PRIVILEGED, name="new"))


def test_a_high_change_is_accepted_only_for_its_workload_and_its_privilege(recorded):
    def granting(name):
        return securing("app", capabilities={"add": [name]})

    entries = recorded(*fleet(mesh, granting("NET_ADMIN")))
    assert not passes(entries, diffed(mesh, granting("NET_ADMIN"), name="new"))
    assert not passes(entries, diffed(mesh, granting("SYS_ADMIN"), name="web-1"))


def test_a_recorded_variable_is_new_where_it_overrides_the_authors(recorded):
    own = {"env": [{"name": "MESH_PORT", "value": "1"}]}
    assert not passes(recorded(diffed(mesh)), diffed(mesh, app=own))


def test_another_variable_or_label_is_new(recorded):
    entries = recorded(diffed(mesh))
    preload = setting("app", env=[{"name": "MESH_PORT"}, {"name": "LD_PRELOAD", "value": "x"}])
    assert not passes(entries, diffed(mesh, preload))
    assert not passes(entries, diffed(mesh, lambda pod: pod["metadata"]["labels"].update(a="b")))


def rewrite(admitted):
    app = named(admitted, "app")
    for probe in app.keys() & {"livenessProbe", "startupProbe"}:
        app[probe] = {"httpGet": {"path": "/health", "port": 15020}}
    app["env"][0]["value"] += " -javaagent:/agent.jar"
    app["resources"]["requests"]["cpu"] = "500m"
    app["image"] = f"mirror.example.com/{app['image'].partition('/')[2]}"


def java(cpu="1", image="docker.io/shop/web:1", **probe):
    env = [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx1g"}]
    return {"env": env, "resources": {"requests": {"cpu": cpu}}, "image": image, **probe}


def test_routine_replacements_get_a_few_entries(recorded):
    app = java(livenessProbe={"httpGet": {"path": "/", "port": 80}})
    entries = recorded(*fleet(rewrite, app=app))
    assert len(entries) == 4
    other = java("100m", "quay.io/blog/api:2", startupProbe={"grpc": {"port": 80}})
    assert passes(entries, diffed(rewrite, name="new", app=other))
    elsewhere = setting("app", image="other.example.com/shop/web:1")
    assert not passes(entries, diffed(rewrite, elsewhere, app=app))
    outside = setting("app", livenessProbe={"httpGet": {"host": "a", "path": "/", "port": 1}})
    assert not passes(entries, diffed(rewrite, outside, app=app))
    assert not passes(entries, diffed(rewrite, setting("app", env=[]), app=app))


def test_a_replaced_host_path_is_pinned(recorded):
    def moved_to(path):
        volumes = [{"name": "data", "hostPath": {"path": "/data"}}]
        return diffed(setting("data", hostPath={"path": path}), volumes=volumes)

    assert not passes(recorded(moved_to("/mnt/data")), moved_to("/"))


def test_a_star_in_a_host_path_is_not_recorded_as_a_wildcard():
    findings = diffed(mesh, setting("logs", hostPath={"path": "/*"})).findings
    refused = [each.path_text for each in findings if not can_record(each)]
    assert sorted(refused) == ["spec.containers[mesh-proxy]", "spec.volumes"]


def test_what_a_released_entry_covers_gets_no_new_entry(recorded, file):
    workload = diffed(mesh)
    released = [
        {
            "namespace": "of-web",
            "workload": "Deployment/web",
            "path": each.path_text,
            "policy": each.check.id,
            "reason": "Present when the exceptions were recorded; not yet reviewed.",
        }
        for each in workload.findings
    ]
    file.write_text(yaml.safe_dump({"apiVersion": "secaudit.dev/v1alpha1", "exceptions": released}))
    entries = recorded(workload)
    assert len(entries) == len(released)
    assert passes(entries, diffed(mesh, PRIVILEGED))
