"""The interface of a policy pack: what it is given, and the results that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.options import AdmissionOptions, Listener
from kubectl_secaudit.admission.sources import PodSource, SharedSource, pod_source
from kubectl_secaudit.audit.audited import AuditedObject
from kubectl_secaudit.audit.config import (
    Config,
    Policy,
    PolicySetting,
    Settings,
    check_parameters,
    resolve,
)
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.model.details import EnforcementLevel, PolicyInfo
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.field_path import Path
from kubectl_secaudit.model.objects import dig
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Source
from kubectl_secaudit.workloads.targets import TargetSpec
from kubectl_secaudit.workloads.workload import Targets


@dataclass(frozen=True, slots=True)
class PackChoice:
    """A --policy-pack, with its --policy-pack-config if it has one."""

    reference: str
    config: Config | None = None


@dataclass(frozen=True, slots=True)
class AuditOptions:
    connection: ConnectionOptions
    targets: TargetSpec
    admission: AdmissionOptions
    packs: Sequence[PackChoice] = ()
    policy_timeout: float = 10.0
    offline: bool = False
    # For objects that name no namespace. None is the context's.
    default_namespace: str | None = None
    selinux_mount: str = "auto"
    node_selinux: str = "auto"


@dataclass(slots=True)
class Context:
    view: ClusterView
    targets: Targets
    options: AuditOptions
    listener: Listener
    # What the packs assumed or failed to see.
    coverage: Coverage = field(default_factory=Coverage)

    def source(self, *, running: bool) -> PodSource:
        """The run's one source of running pods, or of dry-runs. No workload is tried twice."""

        def build() -> PodSource:
            source = pod_source(self.view, replace(self.options.admission, running=running))
            return source if self.view.is_offline else SharedSource(source)

        return self.view.once(("pod source", running), build)

    def note(self, text: str) -> None:
        self.coverage += Coverage((text,))


class PackUnavailable(SecauditError):
    """The pack is named rightly, but something that it needs is missing or it will not start."""


@dataclass(frozen=True, slots=True)
class Violation:
    """A policy's objection. Its level is for the config to say."""

    # None where a policy objects to all the input at once.
    audited: AuditedObject | None
    policy: str
    message: str
    path: Path | None = None
    introduced_by: Source | None = None
    # What makes two breaches one row, where the message may differ from one run to the next.
    identity: Hashable = None


@dataclass(frozen=True, slots=True)
class Unchecked:
    """A policy gave no verdict, which leaves the object unchecked."""

    audited: AuditedObject
    reason: str
    reason_code: ReasonCode


@dataclass(frozen=True, slots=True)
class Matched:
    """A policy looked at this object, so that the report lists it even if it is no workload."""

    audited: AuditedObject


PackResult = Violation | Unchecked | Matched


def no_verdict(audited: AuditedObject, policy: str, why: str, reason_code: ReasonCode) -> Unchecked:
    return Unchecked(
        audited, f"The policy {policy} gave no verdict: {why.rstrip('. ')}.", reason_code
    )


def reported_level(setting: PolicySetting) -> EnforcementLevel:
    """An audit applies no remediation, so all that `remediate` finds is left, and mandatory."""
    return "advisory" if setting.level == "advisory" else "mandatory"


class Pack(ABC):
    name: str
    policies: Sequence[Policy]
    initial_config = Config()
    # Policies that a config may name, though the pack does not run them unasked.
    dormant: Collection[str] = ()

    def configure(self, config: Config, *, check: bool = True) -> Settings:
        """The policies that are on under this config. InputError if it does not fit the pack."""
        settings = resolve(self.policies, self.initial_config, config, self.dormant)
        for policy in self.policies if check else ():
            check_parameters(policy, settings[policy.name].parameters, config.origin)
        return {name: setting for name, setting in settings.items() if setting.level != "disabled"}

    def describe(self, settings: Settings) -> list[PolicyInfo]:
        """Each policy, at the level that these settings give it."""
        return [
            PolicyInfo(
                self.name,
                policy.name,
                policy.description,
                reported_level(setting) if (setting := settings.get(policy.name)) else "disabled",
                policy.schema if dig(policy.schema, "properties") else None,
            )
            for policy in self.policies
        ]

    @abstractmethod
    def judge(
        self, audited_objects: Sequence[AuditedObject], settings: Settings, context: Context
    ) -> Iterator[PackResult]:
        """Run the policies in `settings`. One that fails is `Unchecked`, and the rest go on."""
