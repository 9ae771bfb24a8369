"""Checks of the objects that a pod refers to or inherits from. No Secret is ever read."""

from collections.abc import Iterator
from typing import NamedTuple

from kubectl_secaudit.diff.checks.pods import Pods, Problem, items
from kubectl_secaudit.diff.effects import referenced_names
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import ABSENT, Path, named, value_at
from kubectl_secaudit.model.objects import Json, dig

# Kubernetes keeps this ConfigMap in every namespace.
_ROOT_CA = "kube-root-ca.crt"
_WHETHER_IT_EXISTS = "whether what admission refers the pod to exists"
_WHETHER_OVERRIDDEN = "whether an injected variable overrides one from envFrom"


class _ConfigMapUse(NamedTuple):
    path: Path
    # Such as a `configMapKeyRef`.
    reference: Json

    @property
    def keys(self) -> list[str]:
        selections = [self.reference, *self.reference.get("items", ())]
        return [each["key"] for each in selections if "key" in each]

    @property
    def fields(self) -> list[Path]:
        return [(*self.path, name) for name in ("name", "key", "items", "optional")]


def _config_map_uses(pods: Pods) -> Iterator[_ConfigMapUse]:
    holders: list[tuple[Path, Json, str]] = []
    for path, volume in items(pods.spec, ("spec",), "volumes"):
        sources = items(volume.get("projected") or {}, (*path, "projected"), "sources")
        holders += ((at, each, "configMap") for at, each in ((path, volume), *sources))
    for path, container in pods.containers:
        holders += ((at, each, "configMapRef") for at, each in items(container, path, "envFrom"))
        holders += (
            ((*path, "env", named(each["name"]), "valueFrom"), each["valueFrom"], "configMapKeyRef")
            for each in container.get("env", ())
            if "valueFrom" in each
        )
    for path, holder, key in holders:
        if holder.get(key):
            yield _ConfigMapUse((*path, key), holder[key])


def _is_mounted(pods: Pods, path: Path) -> bool:
    """The kubelet sets up only those volumes that some container uses."""
    name = value_at(pods.admitted, (*path[:3], "name"))
    return any(
        use["name"] == name
        for _, container in pods.containers
        for use in (*container.get("volumeMounts", ()), *container.get("volumeDevices", ()))
    )


def config_map_missing(pods: Pods) -> Iterator[Problem]:
    for use in _config_map_uses(pods):
        name = use.reference.get("name", "")
        if name == _ROOT_CA or use.reference.get("optional"):
            continue
        if not any(map(pods.changes_at, use.fields)):
            continue
        if use.path[1] == "volumes" and not _is_mounted(pods, use.path):
            continue
        found = pods.config_map(name, _WHETHER_IT_EXISTS)
        if found is None:
            continue
        known = set(found.get("data") or ())
        if use.path[1] == "volumes":
            # The kubelet takes no variable from there.
            known.update(found.get("binaryData") or ())
        missing = [key for key in use.keys if key not in known]
        if not found or missing:
            fault = f"has no key {missing[0]}" if found else "does not exist"
            message = f"The pod cannot start, because ConfigMap {name} {fault}."
            yield _missing(pods, ChangeCheck.CONFIG_MAP_MISSING, message, use.fields)


def claim_missing(pods: Pods) -> Iterator[Problem]:
    view, kind = pods.view, "PersistentVolumeClaim"

    def exists(name: str) -> bool | None:
        def read() -> bool:
            return bool(view.items(builtin(kind), pods.namespace, name=name))

        if view.planned(kind, name, pods.namespace):
            return True
        key, right = (kind, pods.namespace, name), "list persistentvolumeclaims"
        return pods.read(key, read, right, _WHETHER_IT_EXISTS)

    for path, volume in items(pods.spec, ("spec",), "volumes"):
        name = dig(volume, "persistentVolumeClaim", "claimName")
        at = (*path, "persistentVolumeClaim", "claimName")
        if name and pods.changes_at(at) and exists(name) is False:
            message = f"The pod stays Pending, because {kind} {name} does not exist."
            yield _missing(pods, ChangeCheck.CLAIM_MISSING, message, [at])


def _missing(pods: Pods, check: ChangeCheck, message: str, fields: list[Path]) -> Problem:
    """An object that is missing today may be created along with the real pod."""
    sources = [change.source for path in fields for change in pods.changes_at(path)]
    names = {name.rpartition("/")[2] for s in sources for name in (s.name or "", *s.candidates)}
    if any(m.name in names and m.spec.get("sideEffects") == "NoneOnDryRun" for m in pods.mutators):
        reason = "The webhook has side effects, so it may create that for a real pod."
    elif pods.is_in_new_namespace:
        reason = "A controller may create that once the namespace exists."
    else:
        return Problem(check, message, fields)
    return Problem(check, f"{message} {reason}", fields, "low")


def env_from_overridden(pods: Pods) -> Iterator[Problem]:
    for path, container in pods.containers:
        written = value_at(pods.submitted, path) if "envFrom" in container else ABSENT
        if written is ABSENT:
            continue
        own_sources = [each for each in container["envFrom"] if _has_source(written, each)]
        later = list(_later_values(pods, path, container, written))
        if not (later and own_sources):
            continue
        inherited = {}
        for source in own_sources:
            inherited.update(_variables_from(pods, source))
        secrets = [name for each in own_sources if (name := dig(each, "secretRef", "name"))]
        for name, value, at in later:
            was, config_map = inherited.get(name, (value, ""))
            if was != value and name not in referenced_names(value or ""):
                message = (
                    f"{name} also comes from ConfigMap {config_map}, through envFrom. "
                    "The injected value wins, so the container no longer gets that one."
                )
                yield Problem(ChangeCheck.ENV_FROM_OVERRIDDEN, message, [at])
            elif secrets:
                message = (
                    f"An injected variable wins over a key of its name in Secret "
                    f"{' or '.join(secrets)}, which is not read."
                )
                yield Problem(ChangeCheck.FIELD_ADDED, message, [at], "low")


def _has_source(container: Json, source: Json) -> bool:
    def identity(entry: Json) -> tuple[str, ...]:
        names = (dig(entry, key, "name") for key in ("configMapRef", "secretRef"))
        return entry.get("prefix") or "", *names

    return identity(source) in map(identity, container.get("envFrom") or ())


def _later_values(
    pods: Pods, path: Path, container: Json, written: Json
) -> Iterator[tuple[str, str | None, Path]]:
    """Each injected variable that is read after the author's `envFrom`: name, value and path."""
    own_names = {variable["name"] for variable in written.get("env", ())}
    for at, variable in items(container, path, "env"):
        if variable["name"] not in own_names and pods.changes_at(at):
            yield (
                variable["name"],
                None if "valueFrom" in variable else variable.get("value", ""),
                at,
            )
    is_later = False
    for at, source in items(container, path, "envFrom"):
        if _has_source(written, source):
            is_later = True
        elif is_later:
            variables = _variables_from(pods, source).items()
            yield from (
                (name, value, at) for name, (value, _) in variables if name not in own_names
            )


def _variables_from(pods: Pods, source: Json) -> dict[str, tuple[str | None, str]]:
    """What an `envFrom` entry gives: each variable's value, and its ConfigMap's name."""
    name = dig(source, "configMapRef", "name")
    data = dig(pods.config_map(name, _WHETHER_OVERRIDDEN), "data") if name else None
    prefix = source.get("prefix", "")
    return {prefix + key: (value, name) for key, value in (data or {}).items()}


def pull_secrets_lost(pods: Pods) -> Iterator[Problem]:
    path = ("spec", "imagePullSecrets")
    is_added = any(change.op == "added" and change.path == path for change in pods.changes)
    if pods.is_running or not is_added:
        return
    name = pods.spec.get("serviceAccountName", "default")
    account = pods.view.planned("ServiceAccount", name, pods.namespace) or pods.read(
        ("account of pod", pods.namespace, name),
        lambda: pods.view.get(builtin("ServiceAccount"), name, pods.namespace),
        "get serviceaccounts",
        "whether the pod still gets its account's image pull secrets",
    )
    offered = dig(account, "imagePullSecrets") or ()
    if lost := [each["name"] for each in offered if each not in pods.spec.get(path[1], ())]:
        message = (
            f"A pod with pull secrets of its own inherits none, so it loses {', '.join(lost)} "
            f"from ServiceAccount {name}."
        )
        yield Problem(ChangeCheck.PULL_SECRETS_LOST, message, [path])
