"""Whether a feature gate made the API server drop a field."""

from dataclasses import dataclass

from kubectl_secaudit.admission.chain import Mutators
from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.admission.dry_run import DryRun, dry_run
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.admission.unknown import indexed_spelling
from kubectl_secaudit.apiserver.pod_fields import PodField, fields_covering, newest_known_release
from kubectl_secaudit.diff.compare import Difference
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.field_path import ABSENT, Path, named, shape, value_at
from kubectl_secaudit.model.objects import Json, clone, dig

GATE_DOUBT = (
    "may be off; the right to get /metrics, or to create replicationcontrollers, would tell."
)

# The server stops sending warnings at 4,096 characters.
_WARNINGS_CUT_NEAR = 3800
_CONTROL_LABELS = {"secaudit.dev/control": "true"}


@dataclass(frozen=True, slots=True)
class GateVerdict:
    # The gate that is known to have dropped the field.
    gate: str | None = None
    # Set instead where the API server can be neither blamed nor cleared.
    doubt: str | None = None


class Gates:
    def __init__(self, facts: ClusterFacts, mutators: Mutators) -> None:
        self._facts = facts
        self._mutators = mutators

    def reported(self, gate: str) -> bool | None:
        """Whether the server's metrics show the gate as on. A gate that has been retired is."""
        cannot = "read /metrics, so feature gates are found by a second dry-run"
        gates = self._facts.optional(("gates",), self._facts.cluster.feature_gates, cannot)
        return None if gates is None else gates.get(gate, True)

    def verdict(self, submission: Submission, difference: Difference) -> GateVerdict:
        path, value = _lost_field(submission, difference)
        if not path:
            return GateVerdict()
        if sum(map(len, submission.attempt.warnings)) > _WARNINGS_CUT_NEAR:
            return GateVerdict(doubt="It may be an unknown field: the server had too many to list.")
        gated = [field for field in fields_covering(path, value) if field.gate]
        states = {str(field.gate): self._is_on(submission, field, path) for field in gated}
        if off := [gate for gate, is_on in states.items() if is_on is False]:
            return GateVerdict(off[0])
        if unknown := [gate for gate, is_on in states.items() if is_on is None]:
            return GateVerdict(doubt=f"The feature gate {unknown[0]} {GATE_DOUBT}")
        outruns_table = (self._facts.release() or 0) > newest_known_release()
        if outruns_table and not self._kept_by_server(submission, path):
            return GateVerdict(doubt="The server is newer than the list of known feature gates.")
        return GateVerdict()

    def _is_on(self, submission: Submission, field: PodField, path: Path) -> bool | None:
        is_on = self.reported(str(field.gate))
        if is_on is None:
            is_on = self._kept_by_server(submission, path)
        if is_on is None and field.ga is not None and field.ga <= (self._facts.release() or 0):
            return True
        return is_on

    def _kept_by_server(self, submission: Submission, path: Path) -> bool | None:
        """Whether the field survives in an object that no pod webhook sees."""
        key = ("control", submission.attempt.namespace, shape(path))
        return self._facts.once.get(key, lambda: self._run_control(submission, path))

    def _run_control(self, submission: Submission, path: Path) -> bool | None:
        namespace = submission.attempt.namespace
        spec = dig(submission.decoded(), *submission.template_keys, "spec")
        for keys, obj in _controls(spec):
            resource = builtin(obj["kind"])
            chain = self._mutators.chain(resource, namespace)
            attempt = dry_run(self._facts.cluster, resource, namespace, obj)
            kept = _kept(attempt, keys, path)
            mutated = any(mutator.selects_object(_CONTROL_LABELS) for mutator in chain.mutators)
            if kept or (kept is False and not mutated):
                return kept
        return None


def _lost_field(submission: Submission, difference: Difference) -> tuple[Path, object]:
    """The field whose dropping would explain the difference; an empty path if none would."""
    path, before = difference.path, difference.before
    if difference.op != "removed" and path[-1] != "procMount":
        return (), None
    if path[3:4] == ("volumeMounts",) and len(path) <= 5:
        # A dropped image volume takes its mounts along.
        mounts = before if isinstance(before, list) else [before]
        volumes = [("spec", "volumes", named(mount.get("name", ""))) for mount in mounts]
        if all(value_at(submission.expected, (*at, "image")) is not ABSENT for at in volumes):
            return volumes[0], value_at(submission.expected, volumes[0])
    return (path, before) if path[0] == "spec" and difference.op != "added" else ((), None)


def _controls(spec: Json) -> list[tuple[tuple[str, ...], Json]]:
    """Objects that hold a template, with its place. Tenants may usually create only the second."""
    metadata = {"generateName": "secaudit-control-", "labels": _CONTROL_LABELS}
    template = {"metadata": {"labels": _CONTROL_LABELS}, "spec": clone(spec)}
    template["spec"].pop("activeDeadlineSeconds", None)
    template["spec"]["restartPolicy"] = "Always"
    common = {"apiVersion": "v1", "metadata": metadata}
    return [
        (("template",), {**common, "kind": "PodTemplate", "template": template}),
        (
            ("spec", "template"),
            {
                **common,
                "kind": "ReplicationController",
                "spec": {"replicas": 0, "template": template},
            },
        ),
    ]


def _kept(attempt: DryRun, keys: tuple[str, ...], path: Path) -> bool | None:
    template = dig(attempt.sent, *keys)
    if attempt.reply:
        sent, returned = value_at(template, path), value_at(dig(attempt.reply, *keys), path)
        return returned == sent if isinstance(sent, str) else returned is not ABSENT
    # Some fields are the only member of a union, and their loss fails validation. A complaint
    # about another field says nothing of this one.
    field = ".".join((*keys, indexed_spelling(template, path)))
    emptied = (c.get("field") for c in attempt.causes if "must specify" in c.get("message", ""))
    is_named = any(field.startswith(f"{at}.") or f"{at}.".startswith(f"{field}.") for at in emptied)
    return False if is_named else None
