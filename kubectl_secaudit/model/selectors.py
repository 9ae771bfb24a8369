"""Label selectors, as the API server evaluates them."""

from collections.abc import Mapping

from kubectl_secaudit.model.objects import Json


def requirements(selector: Json | None) -> list[Json]:
    """A LabelSelector as one list of matchExpressions."""
    selector = selector or {}
    return [
        *(
            {"key": key, "operator": "In", "values": [value]}
            for key, value in (selector.get("matchLabels") or {}).items()
        ),
        *(selector.get("matchExpressions") or ()),
    ]


def meets(requirement: Json, labels: Mapping[str, str]) -> bool:
    value = labels.get(requirement.get("key", ""))
    operator: str = requirement.get("operator", "")
    if operator in ("In", "NotIn"):
        return (value in (requirement.get("values") or ())) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    return False


def selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    """Whether the labels meet a LabelSelector. An empty or missing one selects everything."""
    return all(meets(requirement, labels) for requirement in requirements(selector))
