"""Kubernetes objects as Pulumi's Kubernetes provider would present them to a policy."""

from dataclasses import dataclass, replace

from kubectl_secaudit.audit.audited import AuditedObject, JudgedPod
from kubectl_secaudit.model.objects import Json

STACK, PROJECT = "audit", "secaudit"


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
