"""Read the parts of a JSON report that tests compare."""

APPARMOR = "spec.securityContext.appArmorProfile"


def only(items):
    assert len(items) == 1, items
    return items[0]


def only_workload(result):
    """The one workload of a JSON report."""
    assert result.out, result.err
    (workload,) = result.json["workloads"]
    return workload


def changes(workload):
    return {change["path"]: change for change in workload["changes"]}


def rows(workload):
    """Each change as (severity, op, path, the proven name)."""
    return [(c["severity"], c["op"], c["path"], c["source"]["name"]) for c in workload["changes"]]


def source(result, path=APPARMOR):
    return changes(only_workload(result))[path]["source"]


def verdict(result):
    return result.code, only_workload(result)["status"], only_workload(result)["reasonCode"]


def assumed(workload):
    return [each["code"] for each in workload["assumptions"]]


def by_name(result):
    assert result.out, result.err
    return {workload["name"]: workload for workload in result.json["workloads"]}


def levels(audited):
    """Each violation as `level pack/policy`."""
    return [
        f"{each['enforcementLevel']} {each['pack']}/{each['policy']}"
        for each in audited["violations"]
    ]
