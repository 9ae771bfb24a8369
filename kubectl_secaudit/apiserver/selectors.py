"""Label selectors, as the API server evaluates them."""

import re
from collections.abc import Mapping

from kubectl_secaudit.model.objects import Json

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_KEY = rf"(?:{_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}"
_VALUE = re.compile(f"(?:{_NAME})?")
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_TERM = re.compile(
    rf"!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})"
    r"(?:\s*(?P<sign>==|!=|=|<|>)(?P<value>[^,]*)|\s+(?P<word>in|notin)\s*\((?P<set>[^()]*)\))?"
)
_COMMA_OUTSIDE_SET = re.compile(r",(?![^()]*\))")
_OPERATORS = {
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    ">": "Gt",
    "<": "Lt",
}


def parse_selector(text: str) -> Json:
    """The LabelSelector for kubectl's `-l`. Raises ValueError for text that is not one."""
    terms = _COMMA_OUTSIDE_SET.split(text) if text.strip() else []
    return {"matchExpressions": [_parse_term(term.strip()) for term in terms]}


def _parse_term(term: str) -> Json:
    if match := _TERM.fullmatch(term):
        if match["absent"]:
            return {"key": match["absent"], "operator": "DoesNotExist"}
        operator = _OPERATORS.get(match["sign"] or match["word"])
        if operator is None:
            return {"key": match["key"], "operator": "Exists"}
        values = [value.strip() for value in (match["value"] or match["set"] or "").split(",")]
        is_ordered = operator in ("Gt", "Lt")
        if all(map(_VALUE.fullmatch, values)) and (not is_ordered or _INTEGER.fullmatch(values[0])):
            return {"key": match["key"], "operator": operator, "values": values}
    raise ValueError(f"{term!r} is not a label requirement")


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
    if operator in ("Gt", "Lt"):
        numbers = [value or "", *(requirement.get("values") or ())]
        if len(numbers) == 2 and all(map(_INTEGER.fullmatch, numbers)):
            own, bound = map(int, numbers)
            return own > bound if operator == "Gt" else own < bound
    return False


def why_unmet(selector: list[Json], labels: Mapping[str, str]) -> str:
    """The first requirement that these labels fail, as the end of a sentence about their holder."""
    unmet = next(each for each in selector if not meets(each, labels))
    key, wanted = unmet["key"], " or ".join(unmet.get("values") or ())
    if key not in labels:
        return f"lacks the label {key}" + (f"={wanted}" if unmet["operator"] == "In" else "")
    found = f"has the label {key}={labels[key]}"
    return f"{found}, and needs {wanted}" if unmet["operator"] == "In" else found


def selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    """Whether the labels meet a LabelSelector. An empty or missing one selects everything."""
    return all(meets(requirement, labels) for requirement in requirements(selector))
