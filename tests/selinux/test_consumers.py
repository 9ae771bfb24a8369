from tests.builders import mounting, mounting_container, owned_by, pod, workload
from tests.selinux.offline import A, B, consumers_of


def test_equal_replicas_and_the_next_pod_are_one_consumer():
    db = workload("StatefulSet", "db", pod=mounting(A), replicas=2)
    pods = [pod(f"db-{i}", metadata=owned_by(db), **mounting(A, nodeName=f"n{i}")) for i in (0, 1)]
    (consumer,) = consumers_of([db], pods)
    assert (consumer.pods, consumer.nodes) == (("shop/db-0", "shop/db-1"), {"n0", "n1"})
    assert (consumer.is_next, consumer.outdated, consumer.several) == (True, False, True)


def test_an_old_pod_with_another_label_is_a_consumer_of_its_own():
    db = workload("StatefulSet", "db", pod=mounting(B))
    old, new = consumers_of([db], [pod("db-0", metadata=owned_by(db), **mounting(A))])
    assert (old.label.level, old.is_next, old.outdated) == (A, False, True)
    assert (new.label.level, new.is_next, new.pods) == (B, True, ())


def test_one_claim_under_two_names_is_one_consumer():
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": "data"}} for name in "ab"]
    containers = [mounting_container("a", A, volumes="a"), mounting_container("b", B, volumes="b")]
    (consumer,) = consumers_of([], [pod(containers=containers, volumes=volumes)])
    assert consumer.is_mixed
