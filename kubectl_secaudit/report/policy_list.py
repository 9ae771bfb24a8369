"""`audit --list-policies`, as a table or as a document."""

import json
from collections.abc import Sequence

from kubectl_secaudit.model.details import PolicyInfo
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.text import Screen, grouped, json_text

FORMATS = ("table", "wide", "json", "yaml")


def render(format: str, policies: Sequence[PolicyInfo], screen: Screen) -> str:
    if format in ("table", "wide"):
        return _table(policies, screen)
    if format == "json":
        return json_text(_document(policies))
    from kubectl_secaudit.report.as_yaml import yaml_text

    return yaml_text(_document(policies))


def _document(policies: Sequence[PolicyInfo]) -> Json:
    return {
        "apiVersion": "secaudit.dev/v1alpha1",
        "kind": "PolicyList",
        "summary": {"packs": len({each.pack for each in policies}), "policies": len(policies)},
        "policies": [
            {
                "pack": each.pack,
                "name": each.name,
                "enforcementLevel": each.enforcement_level,
                "description": each.description,
                "parameters": each.parameters,
            }
            for each in policies
        ],
    }


def _table(policies: Sequence[PolicyInfo], screen: Screen) -> str:
    page = Page(screen)
    for pack in grouped(policies, lambda each: each.pack):
        page.heading(pack[0].pack)
        for policy in pack:
            page.paragraph(f"{policy.enforcement_level:<11}{policy.name}")
            if policy.description:
                page.paragraph(policy.description, indent=13)
            required = dig(policy.parameters, "required") or ()
            for name, schema in sorted((dig(policy.parameters, "properties") or {}).items()):
                page.paragraph(_parameter(name, schema, name in required), indent=13, hang=2)
    return page.text()


def _parameter(name: str, schema: object, required: bool) -> str:
    kind, default, description = (dig(schema, key) for key in ("type", "default", "description"))
    facts = [
        " or ".join(map(str, kind)) if isinstance(kind, list) else kind,
        required and "required",
        default is not None and f"default {json.dumps(default, sort_keys=True)}",
    ]
    about = ", ".join(str(fact) for fact in facts if fact)
    title = f"Parameter {name} ({about})" if about else f"Parameter {name}"
    return f"{title}: {description}" if description else title
