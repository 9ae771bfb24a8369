"""Presents the audited objects to a Pulumi policy pack, and reads its replies."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from kubectl_secaudit.audit.audited import AuditedObject, JudgedPod
from kubectl_secaudit.audit.config import Config, ConfigEntry, Policy, Settings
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
from kubectl_secaudit.audit.packs.pulumi.process import PROJECT, STACK, PolicyFailed, PolicyHung
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.masking import Secrets
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

if TYPE_CHECKING:
    # It imports grpc, which is an optional extra.
    from kubectl_secaudit.audit.packs.pulumi.analyzer import Analyzer

# A policy that has cost this many processes is not run again, which bounds the whole audit.
_MOST_HANGS = 2
# How the SDKs begin the advisory that stands in for a policy that met an unknown value.
_DID_NOT_RUN = "can't run policy "

# A policy's name, and what it reported.
_Objection = tuple[str, str]


@dataclass(frozen=True, slots=True)
class PulumiResource:
    audited: AuditedObject
    name: str
    properties: Json
    # Set if this is a pod of the audited, and not its object as written.
    pod: JudgedPod | None = None
    parent_urn: str = ""

    @property
    def type(self) -> str:
        api_version = self.properties["apiVersion"]
        package = api_version if "/" in api_version else f"core/{api_version}"
        return f"kubernetes:{package}:{self.properties['kind']}"

    @property
    def urn(self) -> str:
        owner = f"{self.audited.subject.kind}/" if self.parent_urn else ""
        place = f"{self.audited.subject.namespace}/{owner}{self.name}".removeprefix("/")
        return f"urn:pulumi:{STACK}::{PROJECT}::{self.type}::{place}"

    def with_properties(self, properties: Json) -> "PulumiResource":
        return replace(self, properties=properties)

    def request(self) -> Json:
        return {
            "type": self.type,
            "name": self.name,
            "urn": self.urn,
            "properties": self.properties,
            # Node packs fail if this is left out.
            "options": {},
        }

    def stack_entry(self) -> Json:
        return {**self.request(), "parent": self.parent_urn}


def resources_of(audited: AuditedObject) -> list[PulumiResource]:
    """The object as written, and then each of its pods."""
    name = audited.subject.name
    if audited.is_pod:
        return [PulumiResource(audited, name, judged.pod, judged) for judged in audited.pods()]
    own = PulumiResource(audited, name, audited.object())
    return [
        own,
        *(PulumiResource(audited, name, judged.pod, judged, own.urn) for judged in audited.pods()),
    ]


@dataclass(slots=True)
class Answers:
    replies: list[Json] = field(default_factory=list)
    # Why a policy gave no verdict, by its name.
    failures: dict[str, SecauditError] = field(default_factory=dict)

    def items(self, key: str) -> list[Json]:
        return [item for reply in self.replies for item in reply.get(key, ())]


class Isolation:
    """Asks all policies at once, except those that have failed, which are asked one by one."""

    def __init__(self) -> None:
        self._suspects: set[str] = set()
        self._hangs: Counter[str] = Counter()

    def ask(self, names: Sequence[str], call: Callable[[Collection[str]], Json]) -> Answers:
        answers = Answers()
        together = [name for name in names if name not in self._suspects]
        alone = list(names)
        if len(together) > 1:
            try:
                answers.replies.append(call(together))
                alone = [name for name in names if name not in together]
            except SecauditError:
                pass  # Asked alone, each shows whether the fault was its own.
        for name in alone:
            self._ask_alone(name, call, answers)
        return answers

    def _ask_alone(
        self, name: str, call: Callable[[Collection[str]], Json], answers: Answers
    ) -> None:
        if self._hangs[name] >= _MOST_HANGS:
            answers.failures[name] = PolicyHung("it was given up after hanging or crashing twice")
            return
        try:
            answers.replies.append(call([name]))
        except SecauditError as error:
            answers.failures[name] = error
            self._suspects.add(name)
            self._hangs[name] += isinstance(error, PolicyHung)


class PulumiPack(Pack):
    def __init__(self, analyzer: "Analyzer") -> None:
        self._analyzer = analyzer
        self._isolation = Isolation()
        info = analyzer.info()
        self.name = info.get("name", "")
        self.version: str = info.get("version", "")
        declared = sorted(info.get("policies", ()), key=lambda policy: policy["name"])
        self.policies = [_policy(policy) for policy in declared]
        self._types = {policy["name"]: policy.get("policyType") for policy in declared}
        self.initial_config = Config(
            {name: _initial_entry(entry) for name, entry in info.get("initialConfig", {}).items()}
        )

    def judge(
        self, audited_objects: Sequence[AuditedObject], settings: Settings, context: Context
    ) -> Iterator[PackResult]:
        # Older SDKs do not say which type a policy is, and skip those of the other themselves.
        on_resources = [name for name in settings if self._types[name] != "POLICY_TYPE_STACK"]
        on_stack = [name for name in settings if self._types[name] != "POLICY_TYPE_RESOURCE"]
        stack = []
        for audited in audited_objects:
            resources = resources_of(audited)
            stack += resources if on_stack else []
            yield from self._judge_case(resources, on_resources, settings)
        if stack:
            yield from self._judge_stack(stack, on_stack, settings)

    def _judge_case(
        self, resources: list[PulumiResource], names: list[str], settings: Settings
    ) -> Iterator[PackResult]:
        for resource in resources:
            answers = self._isolation.ask(names, partial(self._analyze, resource, settings))
            if set(names) - {item["policyName"] for item in answers.items("notApplicable")}:
                yield Matched(resource.audited)
            objections = _objections(answers)
            objections += self._remediations(resource, names, settings, answers)
            if not objections and not answers.failures:
                continue
            secrets = Secrets(*(each.properties for each in resources))
            for name, message in objections:
                fails = partial(self._objects_to, resource, settings, (name, message), objections)
                source = introduced_by(resource.pod, fails) if resource.pod else None
                yield Violation(resource.audited, name, secrets.scrub(message), None, source)
            yield from self._undecided([resource.audited], answers, secrets)
            names = [name for name in names if name not in answers.failures]

    def _remediations(
        self, resource: PulumiResource, names: list[str], settings: Settings, analysed: Answers
    ) -> list[_Objection]:
        """The audit changes nothing, so what a remediation would change is left, and mandatory."""
        heard = {name for name, _ in _objections(analysed)} | analysed.failures.keys()
        answers = self._isolation.ask(
            [name for name in names if settings[name].level == "remediate" and name not in heard],
            partial(self._remediate, resource, settings),
        )
        analysed.failures.update(answers.failures)
        return [
            (each["policyName"], f"{each.get('description', '')} Its remediation is not applied.")
            for each in answers.items("remediations")
            if each.get("properties", resource.properties) != resource.properties
        ]

    def _judge_stack(
        self, stack: list[PulumiResource], names: list[str], settings: Settings
    ) -> Iterator[PackResult]:
        answers = self._isolation.ask(names, partial(self._analyze_stack, stack, settings))
        diagnostics = answers.items("diagnostics")
        if not diagnostics and not answers.failures:
            return
        secrets = Secrets(*(resource.properties for resource in stack))
        by_urn = {resource.urn: resource.audited for resource in stack}
        for diagnostic in diagnostics:
            message = secrets.scrub(_message(diagnostic))
            yield Violation(
                by_urn.get(diagnostic.get("urn", "")), diagnostic["policyName"], message
            )
        yield from self._undecided(dict.fromkeys(each.audited for each in stack), answers, secrets)

    def _undecided(
        self, audited_objects: Collection[AuditedObject], answers: Answers, secrets: Secrets
    ) -> Iterator[Unchecked]:
        for name, error in answers.failures.items():
            why = secrets.scrub(str(error))
            code = (
                ReasonCode.POLICY_TIMEOUT
                if isinstance(error, PolicyHung)
                else ReasonCode.POLICY_ERROR
            )
            yield from (
                no_verdict(audited, f"{self.name}/{name}", why, code) for audited in audited_objects
            )

    def _objects_to(
        self,
        resource: PulumiResource,
        settings: Settings,
        objection: _Objection,
        admitted: Collection[_Objection],
        pod: Json,
    ) -> bool:
        """An objection that the admitted pod did not draw may be this one in other words."""
        name, _ = objection
        other = resource.with_properties(pod)
        answers = self._isolation.ask([name], partial(self._analyze, other, settings))
        objections = _objections(answers) + self._remediations(other, [name], settings, answers)
        may_be_it = any(each == objection or each not in admitted for each in objections)
        return may_be_it or bool(answers.failures)

    def _analyze(
        self, resource: PulumiResource, settings: Settings, names: Collection[str]
    ) -> Json:
        return _ran(self._analyzer.analyze(self._config(settings, names), resource.request()))

    def _remediate(
        self, resource: PulumiResource, settings: Settings, names: Collection[str]
    ) -> Json:
        return _ran(self._analyzer.remediate(self._config(settings, names), resource.request()))

    def _analyze_stack(
        self, stack: list[PulumiResource], settings: Settings, names: Collection[str]
    ) -> Json:
        entries = [resource.stack_entry() for resource in stack]
        return _ran(self._analyzer.analyze_stack(self._config(settings, names), entries))

    def _config(self, settings: Settings, names: Collection[str]) -> Json:
        """Every policy's level, spelt out: the pack knows nothing of `all` or of defaults."""
        config = {name: {"enforcementLevel": "DISABLED", "properties": {}} for name in self._types}
        for name in names:
            setting = settings[name]
            config[name] = {
                "enforcementLevel": setting.level.upper(),
                "properties": setting.parameters,
            }
        return config


def _policy(info: Json) -> Policy:
    declared = info.get("configSchema", {})
    properties = declared.get("properties", {})
    return Policy(
        info["name"],
        info.get("description", ""),
        _level(info),
        {"type": "object", **declared},
        {
            name: schema["default"]
            for name, schema in properties.items()
            if isinstance(schema, dict) and "default" in schema
        },
    )


def _initial_entry(entry: Json) -> ConfigEntry:
    # The protocol sends "advisory" and "not set" alike. Beside parameters it may be either, and
    # reading it as advisory would downgrade a mandatory policy that only got its parameters.
    parameters = entry.get("properties", {})
    return ConfigEntry(
        _level(entry) if "enforcementLevel" in entry or not parameters else None, parameters
    )


def _level(message: Json) -> Any:
    return str(message.get("enforcementLevel", "advisory")).lower()


def _ran(reply: Json) -> Json:
    skipped = any(
        each.get("message", "").startswith(_DID_NOT_RUN) for each in reply.get("diagnostics", ())
    )
    if skipped or any(each.get("diagnostic") for each in reply.get("remediations", ())):
        raise PolicyFailed("it read a value that Pulumi takes for one that is not known yet")
    return reply


def _objections(answers: Answers) -> list[_Objection]:
    return [(each["policyName"], _message(each)) for each in answers.items("diagnostics")]


def _message(diagnostic: Json) -> str:
    """The SDKs put the policy's description before what it reported."""
    message: str = diagnostic.get("message", "")
    return message.removeprefix(f"{diagnostic.get('description', '')}\n")
