"""Which volume a pod has, and what SELinux does to it."""

import pytest

from tests.builders import (
    CEPHFS,
    EBS,
    EFS,
    RWO,
    claim,
    csi,
    csi_driver,
    mounting,
    mounting_container,
    pod,
    storage_class,
    volume,
    workload,
)
from tests.e2e.selinux.scenes import (
    A,
    B,
    changed,
    pairs,
)

ISCSI = {"iscsi": {"targetPortal": "192.0.2.1:3260", "iqn": "iqn.2001-04.com.example:d", "lun": 0}}
CONTEXT = 'context="system_u:object_r:container_file_t:s0"'
TWO_LEVELS = pod("a", **mounting(A)), pod("b", **mounting(B))
BOTH = {"mount": "certain", "relabel": "certain"}


def confidences(report):
    return {conflict["type"]: conflict["confidence"] for conflict in report["conflicts"]}


def inline(source, label=None, **fields):
    return mounting(label, volumes=[{"name": "data", **source}], **fields)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (csi("v"), BOTH),
        (csi("v", "rook-ceph.rbd.csi.ceph.com"), {"mount": "possible", "relabel": "certain"}),
        (csi("v", "plain.example.com"), {"relabel": "possible"}),
        (csi("v", "plain.example.com", fsType="xfs"), {"relabel": "certain"}),
        (csi("v", "plain.example.com", fsType="nfs4"), {}),
        (csi("v", EFS, fsType="ext4"), {}),
        (csi("v", readOnly=True), {"mount": "certain"}),
        (csi("v") | {"mountOptions": [CONTEXT]}, {"mount": "certain"}),
        (csi("v") | {"mountOptions": [f"def{CONTEXT}"]}, BOTH),
        (csi("v", volumeAttributes={"kernelMountOptions": f"rw,{CONTEXT}"}), {"mount": "certain"}),
        (csi("v") | {"volumeMode": "Block"}, {}),
        (ISCSI, BOTH),
        ({"fc": {"wwids": ["3600"]}}, BOTH),
        ({"local": {"path": "/mnt/disk"}}, {"relabel": "certain"}),
        ({"nfs": {"server": "192.0.2.1", "path": "/"}}, {}),
        ({"hostPath": {"path": "/data"}}, {}),
    ],
)
def test_persistent_volumes(offline, source, expected):
    drivers = csi_driver(), csi_driver("plain.example.com", False), csi_driver(EFS, False)
    report = offline(*TWO_LEVELS, storage=[*drivers, volume("pv", source), claim(volumeName="pv")])
    assert confidences(report) == expected


@pytest.mark.parametrize(
    ("source", "backing", "volume_id"),
    [
        (ISCSI, ISCSI, "iscsi:192.0.2.1:3260:iqn.2001-04.com.example:d:0"),
        (
            {"awsElasticBlockStore": {"volumeID": "aws://eu-west-1a/vol-1"}},
            csi("vol-1", EBS),
            "csi:ebs.csi.aws.com:vol-1",
        ),
    ],
)
def test_an_inline_volume_meets_a_claim_on_the_same_backing(offline, source, backing, volume_id):
    storage = [csi_driver(EBS), volume("pv", backing), claim(volumeName="pv")]
    report = offline(pod("a", **inline(source, A)), pod("b", **mounting(B)), storage=storage)
    assert confidences(report) == BOTH
    assert report["conflicts"][0]["volume"] == {"id": volume_id, "claims": ["default/data"]}


@pytest.mark.parametrize(
    ("storage", "expected"),
    [
        ([claim(storageClassName="fast"), storage_class("fast")], BOTH),
        ([claim(), storage_class("fast", default=True), storage_class("efs", EFS)], BOTH),
        ([claim(), storage_class("fast"), storage_class("efs", EFS, default=True)], {}),
        ([claim(), storage_class("gp2", "kubernetes.io/aws-ebs", default=True)], BOTH),
        ([claim(), storage_class("c", default=True, mountOptions=[CONTEXT])], {"mount": "certain"}),
        ([claim(), volume("pv", ISCSI, claimRef={"namespace": "default", "name": "data"})], BOTH),
        (
            [claim(storageClassName=""), storage_class("c", default=True)],
            dict.fromkeys(BOTH, "possible"),
        ),
        ([], dict.fromkeys(BOTH, "possible")),
    ],
)
def test_an_unbound_claim_gets_its_driver_from_its_class(offline, storage, expected):
    drivers = csi_driver(), csi_driver(EBS), csi_driver(EFS, False)
    assert confidences(offline(*TWO_LEVELS, storage=[*drivers, *storage])) == expected


@pytest.mark.parametrize(
    "source",
    [
        {"ephemeral": {"volumeClaimTemplate": {"spec": claim(storageClassName="fast")["spec"]}}},
        {"csi": {"driver": CEPHFS}},
    ],
)
def test_a_volume_for_each_pod_conflicts_only_within_it(offline, source):
    mixed = inline(source, containers=[mounting_container("a", A), mounting_container("b", B)])
    report = offline(
        workload("Deployment", "replicas", pod=inline(source), replicas=3),
        workload("Deployment", "labelled", pod=inline(source, A)),
        workload("Deployment", "mixed", pod=mixed),
        storage=[csi_driver(), storage_class("fast")],
    )
    assert [each["type"] for each in report["conflicts"]] == ["within-pod"]
    assert pairs(report, "within-pod") == {"mixed-mixed"}


def test_each_ordinal_has_a_claim_of_its_own(offline):
    templates = [claim(mode=RWO, storageClassName="fast")]
    db = workload(
        "StatefulSet", "db", pod=mounting(volumes=[]), replicas=3, volumeClaimTemplates=templates
    )
    storage = [csi_driver(), storage_class("fast")]
    assert not offline(db, storage=storage)["conflicts"]

    (conflict,) = offline(
        db, workload("Job", "backup", pod=mounting(claims=["data-db-2"])), storage=storage
    )["conflicts"]
    assert conflict["volume"]["claims"] == ["default/data-db-2"]
    assert changed(conflict) == ([], ["backup", "db"])
