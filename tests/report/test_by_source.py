from dataclasses import replace

from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.results import Source
from kubectl_secaudit.report.by_source import summarise
from tests.report import samples
from tests.report.samples import MESH, MESH_CHANGES, change, injected, meshed


def sources_of(size, changes):
    return summarise(meshed(size, changes).standing()).sources


def lowered(before):
    path = "spec.containers[app].resources.limits.memory"
    finding = change(path, "changed", before, "32Mi", "low", "Lowered.", MESH)
    return replace(finding, change_check=ChangeCheck.RESOURCES_LOWERED)


def test_containers_privileges_and_lowered_limits_are_named_however_short_the_phrase():
    image = change("spec.containers[app].image", "changed", "a:1", "mirror/a:1", "low", "", MESH)
    (mesh,) = sources_of(3, lambda n: (*MESH_CHANGES, image, lowered("1Gi")))
    assert mesh.effects.phrase(0) == (
        "adds containers proxy (hostPort:3500), proxy-init (NET_ADMIN, NET_RAW) and certs, "
        "2 variables, 1 volume, 1 label; gives the pod hostPath:/run/mesh; "
        "lowers limits.memory from 1Gi to 32Mi; changes 1 field"
    )
    assert "env MESH and 1 more" in mesh.effects.phrase()
    assert mesh.effects.phrase().endswith("; replaces image")


def test_amounts_that_differ_are_given_as_an_example():
    (mesh,) = sources_of(3, lambda n: [lowered("1Gi" if n else "2Gi")])
    assert mesh.effects.phrase() == "lowers limits.memory (such as from 1Gi to 32Mi)"


def test_a_privilege_in_one_workload_is_not_lost_among_many_containers():
    def sidecar(number):
        container = {"name": f"sql-{number}", "ports": [{"hostPort": 9000 + number}]}
        if number == 150:
            container["securityContext"] = {"privileged": True}
        pod = {"spec": {"containers": [container]}}
        return [injected(pod, f"spec.containers[sql-{number}]", MESH)]

    (mesh,) = sources_of(200, sidecar)
    assert "privileged" in mesh.effects.phrase()
    assert len(mesh.effects.phrase()) < 800


def test_candidates_never_join_a_proven_source_even_if_there_is_only_one():
    def changes(number):
        source = Source("webhook", candidates=(MESH.name, f"other-{number}")[: number + 1])
        return [replace(MESH_CHANGES[0], source=source), MESH_CHANGES[2]]

    proven, unproven = sources_of(3, changes)
    assert (proven.label, proven.remarks(1)) == (MESH.name, [])
    assert "label" not in proven.effects.phrase()
    assert (unproven.label, unproven.effects.phrase()) == ("not proven", "adds label mesh")
    assert unproven.remarks(1) == ["Candidates: mesh.example.com, other-1, other-2."]


def test_a_doubt_about_a_proof_stays_beside_the_name():
    doubted = replace(MESH, reasons=("An earlier webhook was not observed.",))
    (mesh,) = sources_of(2, lambda n: [replace(MESH_CHANGES[0], source=doubted if n else MESH)])
    assert mesh.remarks(1) == list(doubted.reasons)


def test_a_violation_goes_under_its_source_or_else_its_policy():
    introduced = replace(samples.UNLABELLED, source=MESH)
    summary = summarise(samples.audit_of(introduced, samples.UNLABELLED).standing())
    assert summary.sources[0].effects.phrase() == "makes pods violate house/team-label"
    assert summary.policies == [("house/team-label", [samples.WEB], "It needs a team label.")]
