"""Spells a change for one workload: as a changed template, as a patch, and as an instruction."""

from collections.abc import Iterator

from kubectl_secaudit.model.conflicts import Edit, Patch
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.selinux.consumers import Owner
from kubectl_secaudit.selinux.fix.search import Change
from kubectl_secaudit.selinux.usage import own_options
from kubectl_secaudit.workloads.kinds import builtin_kind
from kubectl_secaudit.workloads.workload import Workload, template_keys

_CONTAINER_LISTS = ("initContainers", "containers")
_POLICY = "seLinuxChangePolicy"


def changed_workload(workload: Workload, change: Change) -> Workload:
    template = workload.template()
    spec = template["spec"]
    if change.level:
        holders = [spec, *(container for _, _, container in _overriding(spec, change.level))]
        for holder in holders:
            context = holder.setdefault("securityContext", {})
            context.setdefault("seLinuxOptions", {})["level"] = change.level
    if change.recursive:
        spec.setdefault("securityContext", {})[_POLICY] = "Recursive"
    elif change.recursive is False:
        spec.get("securityContext", {}).pop(_POLICY, None)
    return workload.with_template(template)


def patch_for(workload: Workload, change: Change) -> Patch:
    spec, keys = workload.template()["spec"], (*template_keys(workload.subject.kind), "spec")
    context: Json = {}
    if change.level and dig(own_options(spec), "level") != change.level:
        context["seLinuxOptions"] = {"level": change.level}
    if change.recursive is not None:
        context[_POLICY] = "Recursive" if change.recursive else None
    body: Json = {"securityContext": context} if context else {}
    containers = list(_overriding(spec, change.level)) if change.level else []
    is_builtin = builtin_kind(workload.object()) is not None
    if containers and not is_builtin:
        # A custom resource takes no strategic patch, and a merge patch would replace the list.
        return Patch(workload.subject, "json", _operations(workload, change, keys))
    for list_name, _, container in containers:
        options = {"seLinuxOptions": {"level": change.level}}
        body.setdefault(list_name, []).append(
            {"name": container["name"], "securityContext": options}
        )
    for key in reversed(keys):
        body = {key: body}
    return Patch(workload.subject, "strategic" if is_builtin else "merge", body)


def _operations(workload: Workload, change: Change, keys: tuple[str, ...]) -> list[Json]:
    root = "/" + "/".join(keys)
    context = changed_workload(workload, change).template()["spec"]["securityContext"]
    operations = [{"op": "add", "path": f"{root}/securityContext", "value": context}]
    for list_name, index, container in _overriding(workload.template()["spec"], change.level):
        path = f"{root}/{list_name}/{index}"
        operations += [
            {"op": "test", "path": f"{path}/name", "value": container["name"]},
            {
                "op": "add",
                "path": f"{path}/securityContext/seLinuxOptions/level",
                "value": change.level,
            },
        ]
    return operations


def _overriding(spec: Json, level: str | None) -> Iterator[tuple[str, int, Json]]:
    """Containers whose own options would hide the pod's new level from a volume."""
    for list_name in _CONTAINER_LISTS:
        for index, container in enumerate(spec.get(list_name) or ()):
            options = own_options(container)
            if (
                options is not None
                and options.get("level") != level
                and container.get("volumeMounts")
            ):
                yield list_name, index, container


def edits_for(owner: Owner, change: Change) -> list[Edit]:
    """For an owner that cannot be patched."""
    settings = " and ".join(_settings(owner, change))
    origin = owner.subject.origin
    if owner.is_planned:
        place = f"{origin.file}:{origin.line()}" if origin else "its manifest"
        instruction = f"In {place}, {settings}."
    elif owner.operator:
        instruction = f"Through {owner.operator}, which would undo a patch, {settings}."
    else:
        instruction = f"It cannot be changed in place. Create it again, and {settings}."
    return [Edit(subject, instruction) for subject in owner.subjects]


def _settings(owner: Owner, change: Change) -> Iterator[str]:
    root = ".".join((*template_keys(owner.subject.kind), "spec", ""))
    if owner.operator and not owner.is_planned:
        # Each operator has its own place for a pod's settings.
        root = ""
    if change.level:
        where = ", on any container that has seLinuxOptions of its own too"
        if owner.workload:
            spec = owner.workload.template()["spec"]
            names = [container["name"] for _, _, container in _overriding(spec, change.level)]
            where = f", in the securityContext of {', '.join(names)} too" if names else ""
        yield f'set {root}securityContext.seLinuxOptions.level to "{change.level}"{where}'
    if change.recursive:
        yield f"set {root}securityContext.{_POLICY} to Recursive"
    elif change.recursive is False:
        yield f"remove {root}securityContext.{_POLICY}"
