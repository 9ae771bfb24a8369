"""Custom resources of the well-known operators, built from pod templates."""

from tests.builders import manifest, template


def ray_spec(head=None, **groups):
    workers = [{"groupName": name, "template": each} for name, each in groups.items()]
    return {"headGroupSpec": {"template": head or template("head")}, "workerGroupSpecs": workers}


def ray_cluster(name="ray", head=None, **groups):
    return manifest("ray.io/v1", "RayCluster", name, spec=ray_spec(head, **groups))


def scaled_job(pod_template, name="queue"):
    spec = {"jobTargetRef": {"template": pod_template}}
    return manifest("keda.sh/v1", "ScaledJob", name, spec=spec)


def leader_worker_set(name="llm", **fields):
    spec = {"leaderWorkerTemplate": fields}
    return manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, spec=spec)


def job_set(name="train", **jobs):
    items = [{"name": key, "template": {"spec": {"template": each}}} for key, each in jobs.items()]
    return manifest("jobset.x-k8s.io/v1", "JobSet", name, spec={"replicatedJobs": items})


def unknown(**spec):
    return manifest("example.com/v1", "Pipeline", "etl", spec=spec)
