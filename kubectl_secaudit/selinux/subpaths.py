"""Which part of a volume a container mounts. Only that part is relabelled."""

import re
from itertools import takewhile

from kubectl_secaudit.model.objects import Json, controller_of, dig

# Stand for a variable in a subPathExpr. Neither can be in a real path.
_EACH_POD, _UNKNOWN = "\0pod", "\0unknown"
_VARIABLE = re.compile(r"\$\(([^()]+)\)")
_POD_FIELDS = ("metadata.name", "metadata.uid", "status.podIP", "status.podIPs")
_INDEX_LABELS = ("pod-index", "pod-name", "job-completion-index")

SubPath = tuple[str, ...]


def sub_path_of(mount: Json, container: Json, pod: Json) -> SubPath:
    path = str(mount.get("subPath") or "")
    if expression := mount.get("subPathExpr"):
        env = {variable.get("name"): variable for variable in container.get("env") or ()}
        path = _VARIABLE.sub(lambda found: _expand(env.get(found[1]), pod), str(expression))
    return tuple(part for part in path.split("/") if part not in ("", "."))


def _expand(variable: Json | None, pod: Json) -> str:
    if variable is None:
        return _UNKNOWN
    if not variable.get("valueFrom"):
        return _VARIABLE.sub(_UNKNOWN, str(variable.get("value") or ""))
    field = str(dig(variable, "valueFrom", "fieldRef", "fieldPath"))
    if field == "metadata.namespace":
        return str(dig(pod, "metadata", "namespace"))
    is_daemon = dig(controller_of(pod), "kind") == "DaemonSet"
    differs = (
        field in _POD_FIELDS
        or field.removesuffix("']").endswith(_INDEX_LABELS)
        or (is_daemon and field == "spec.nodeName")
    )
    return _EACH_POD if differs else _UNKNOWN


def known_part(path: SubPath) -> SubPath:
    """The directory that the path surely lies in."""
    return tuple(takewhile(lambda part: _UNKNOWN not in part, path))


def paths_overlap(one: SubPath, other: SubPath, *, same_pod: bool = False) -> bool | None:
    """Whether one path lies inside the other. None where that rests on an unseen variable."""
    known = True
    for mine, theirs in zip(one, other, strict=False):
        if same_pod and mine == theirs:
            continue
        if _UNKNOWN in mine or _UNKNOWN in theirs:
            known = False
        elif mine != theirs or _EACH_POD in mine:
            return False
    return True if known else None
