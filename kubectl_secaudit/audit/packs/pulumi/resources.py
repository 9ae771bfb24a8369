"""Kubernetes objects as Pulumi's Kubernetes provider would present them to a policy."""

from dataclasses import dataclass, replace

from kubectl_secaudit.audit.cases import Case, CasePod
from kubectl_secaudit.model.objects import Json

STACK, PROJECT = "audit", "secaudit"


@dataclass(frozen=True, slots=True)
class Resource:
    case: Case
    name: str
    properties: Json
    # Set if this is a pod of the case, and not its object as written.
    pod: CasePod | None = None
    parent_urn: str = ""

    @property
    def type(self) -> str:
        api_version = self.properties["apiVersion"]
        package = api_version if "/" in api_version else f"core/{api_version}"
        return f"kubernetes:{package}:{self.properties['kind']}"

    @property
    def urn(self) -> str:
        owner = f"{self.case.subject.kind}/" if self.parent_urn else ""
        place = f"{self.case.subject.namespace}/{owner}{self.name}".removeprefix("/")
        return f"urn:pulumi:{STACK}::{PROJECT}::{self.type}::{place}"

    def with_properties(self, properties: Json) -> "Resource":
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


def resources_of(case: Case) -> list[Resource]:
    """The object as written, and then each of its pods."""
    name = case.subject.name
    if case.is_pod:
        return [Resource(case, name, judged.pod, judged) for judged in case.pods()]
    own = Resource(case, name, case.object())
    return [own, *(Resource(case, name, judged.pod, judged, own.urn) for judged in case.pods())]
