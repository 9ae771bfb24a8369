"""A pack of ValidatingAdmissionPolicies, read from a file, a folder or a ConfigMap."""

import base64
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from kubectl_secaudit.audit.audited import AuditedObject, JudgedPod
from kubectl_secaudit.audit.config import ALL, Config, Settings
from kubectl_secaudit.audit.introduced_by import introduced_by
from kubectl_secaudit.audit.pack import (
    Context,
    Matched,
    Pack,
    PackResult,
    Unchecked,
    Violation,
    no_verdict,
)
from kubectl_secaudit.audit.packs.cel.defaults import as_stored
from kubectl_secaudit.audit.packs.cel.policy import PackPolicy
from kubectl_secaudit.audit.packs.cel.requests import Needs, RequestBuilder, Requests
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.manifests.inputs import read_inputs
from kubectl_secaudit.manifests.read import read_documents, read_file
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.masking import Secrets
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.results import Source
from kubectl_secaudit.workloads.kinds import kind_of

_DEFAULTS_NOTE = (
    "Objects that were not dry-run reached CEL policies with the defaults that secaudit knows "
    "for their kind, and without what webhooks would do to them."
)
Warn = Callable[[str], None]


class ValidatingPack(Pack):
    def __init__(self, name: str, objects: Sequence[Json], origin: str) -> None:
        self.name = name
        documents = [obj for obj in objects if obj.get("kind") == "ValidatingAdmissionPolicy"]
        _check_names([dig(document, "metadata", "name") for document in documents], origin)
        documents.sort(key=lambda document: document["metadata"]["name"])
        self._policies = [PackPolicy(document, objects) for document in documents]
        self.policies = [policy.declared for policy in self._policies]

    def configure(self, config: Config, *, check: bool = True) -> Settings:
        settings = super().configure(config, check=check)
        for policy in self._policies:
            if entry := config.entries.get(policy.declared.name):
                policy.refuse_unread(entry.parameters, config.origin)
        return settings

    def judge(
        self, audited_objects: Sequence[AuditedObject], settings: Settings, context: Context
    ) -> Iterator[PackResult]:
        params = {
            policy: policy.params(settings[policy.declared.name].parameters)
            for policy in self._policies
            if policy.declared.name in settings
        }
        surroundings = context.view.once(RequestBuilder, partial(RequestBuilder, context))
        hearing = _Hearing(self.name, params, surroundings)
        if any(not audited.is_pod and audited.stored() is None for audited in audited_objects):
            context.note(_DEFAULTS_NOTE)
        for audited in audited_objects:
            try:
                yield from hearing.judge(audited)
            except ClusterError as error:
                yield Unchecked(
                    audited, f"The pack {self.name} did not run. {error}", error.reason_code
                )


def _check_names(names: list[object], origin: str) -> None:
    if not names:
        raise InputError(
            f"{origin} holds no ValidatingAdmissionPolicy, and is not a Pulumi policy pack. "
            "Check that it is the pack that you mean."
        )
    if not all(name and isinstance(name, str) and name != ALL for name in names):
        raise InputError(f'Each policy in {origin} needs a metadata.name other than "{ALL}".')
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{origin} has {count} policies named {name}. Rename all but one.")


class _Hearing:
    """The policies that are on, each with its params, put to one audited after another."""

    def __init__(
        self, pack: str, params: dict[PackPolicy, list[Json | None]], surroundings: RequestBuilder
    ) -> None:
        self._pack = pack
        self._params = params
        self._surroundings = surroundings
        self._needs = Needs.of(*(policy.spec for policy in params))

    def judge(self, audited: AuditedObject) -> Iterator[PackResult]:
        written = audited.object()
        subjects: list[tuple[Json, JudgedPod | None]] = [
            (each.pod, each) for each in audited.pods()
        ]
        if not audited.is_pod:
            subjects.insert(0, (audited.stored() or as_stored(audited.object()), None))
        reported: set[tuple[PackPolicy, int]] = set()
        for obj, judged in subjects:
            requests = self._requests(audited, obj, of_pod=judged is not None)
            rulings = {policy: policy.rule(requests, each) for policy, each in self._params.items()}
            if any(ruling.matched for ruling in rulings.values()):
                yield Matched(audited)
            if not any(ruling.failed or ruling.trouble for ruling in rulings.values()):
                continue
            secrets = Secrets(written, obj, requests.old_object, *self._params.values())
            for policy, ruling in rulings.items():
                name = policy.declared.name
                if ruling.trouble:
                    why, code = ruling.trouble
                    yield no_verdict(audited, f"{self._pack}/{name}", secrets.scrub(why), code)
                for index, message in ruling.failed.items():
                    is_first = (policy, index) not in reported
                    if is_first or self._says_more(audited, judged, policy, index, message):
                        reported.add((policy, index))
                        source = self._source(audited, judged, policy, index)
                        yield Violation(audited, name, secrets.scrub(message), None, source)

    def _requests(self, audited: AuditedObject, obj: Json, *, of_pod: bool) -> Requests:
        return Requests(audited, obj, self._surroundings, self._needs, of_pod=of_pod)

    def _says_more(
        self,
        audited: AuditedObject,
        judged: JudgedPod | None,
        policy: PackPolicy,
        index: int,
        message: str,
    ) -> bool:
        """A workload's fault is no news for its pod, unless admission changed the message."""
        if judged is None or judged.observation is None:
            return False
        written = {**judged.observation.unmutated_pod(), "metadata": judged.pod["metadata"]}
        ruling = policy.rule(self._requests(audited, written, of_pod=True), self._params[policy])
        return ruling.failed.get(index) != message

    def _source(
        self, audited: AuditedObject, judged: JudgedPod | None, policy: PackPolicy, index: int
    ) -> Source | None:
        def fails(obj: Json, *, of_pod: bool = True) -> bool:
            ruling = policy.rule(self._requests(audited, obj, of_pod=of_pod), self._params[policy])
            return index in ruling.failed or ruling.trouble is not None

        if judged:
            return introduced_by(judged, fails)
        # A webhook for the workload's own kind may have changed its template.
        if (
            audited.outcome.status == "offline"
            or not audited.is_workload
            or audited.is_live
            or fails(as_stored(audited.object()), of_pod=False)
        ):
            return None
        return introduced_by(
            audited.pods()[-1], lambda pod: fails(_holding(audited, pod), of_pod=False)
        )


def _holding(audited: AuditedObject, pod: Json) -> Json:
    """The workload, with this pod for its template."""
    obj = audited.stored() or audited.object()
    dig(obj, *kind_of(obj).template_keys).update(metadata=pod["metadata"], spec=pod["spec"])
    return obj


def objects_in_path(path: Path, warn: Warn) -> list[Json]:
    if path.is_dir():
        return _objects(_visible_files(path), warn)
    return _objects([(str(path), read_file(str(path)))], warn)


def objects_in_config_map(config_map: Json, warn: Warn) -> list[Json]:
    files = {key: text.encode() for key, text in (config_map.get("data") or {}).items()}
    # `kubectl create configmap --from-file` puts a file here if it is not UTF-8.
    for key, encoded in (config_map.get("binaryData") or {}).items():
        files[key] = base64.b64decode(encoded)
    name = config_map["metadata"]["name"]
    return _objects(((f"ConfigMap {name}, key {key}", files[key]) for key in sorted(files)), warn)


def _visible_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """A mounted ConfigMap has each file again under `..data`, and a checkout has `.github`."""
    for name, data in read_inputs([str(folder)], recursive=True):
        if not any(part.startswith(".") for part in Path(name).relative_to(folder).parts):
            yield name, data


def _objects(files: Iterable[tuple[str, bytes]], warn: Warn) -> list[Json]:
    objects = []
    for name, data in files:
        for document in read_documents(data, name, warn):
            for obj in _unlisted(document.value):
                _refuse_mistyped(obj, f"{name}:{document.line()}")
                objects.append(obj)
    return objects


def _unlisted(value: object) -> Iterator[Json]:
    if not isinstance(value, dict):
        return
    if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        for item in value["items"]:
            yield from _unlisted(item)
    else:
        yield value


def _refuse_mistyped(obj: Json, place: str) -> None:
    """Other documents are passed over, so a policy with a misspelt kind must not be one."""
    spec = obj.get("spec")
    is_policy = isinstance(spec, dict) and {"matchConstraints", "validations"} <= spec.keys()
    if is_policy and obj.get("kind") != "ValidatingAdmissionPolicy":
        raise InputError(
            f"{place} has validations, but its kind is {obj.get('kind')}. "
            "A pack takes the kind ValidatingAdmissionPolicy."
        )
