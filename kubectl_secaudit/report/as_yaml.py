"""`-o yaml`."""

import re
from typing import Any

import yaml

from kubectl_secaudit.model.review import Review
from kubectl_secaudit.report.document import document_of
from kubectl_secaudit.report.text import without_log_commands

# PyYAML would leave these bare, yet kubectl or a YAML 1.2 reader takes them for other types.
_LOOKS_TYPED = re.compile(r"[yYnN]|[-+.\d][-+.\d_a-fA-FoOxX]*")
# The C emitter has no "never fold", and a folded line could start with anything.
_NEVER_FOLD = 2**30


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    is_tricky = (
        "\n" in text or "##" in text or text.startswith("::") or _LOOKS_TYPED.fullmatch(text)
    )
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if is_tricky else None)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(str, lambda dumper, text: _represent_text(dumper, str(text)))


def yaml_text(value: Any) -> str:
    """YAML in ASCII alone, with each scalar on one line."""
    return without_log_commands(
        yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=_NEVER_FOLD)
    )


def render(review: Review) -> str:
    return yaml_text(document_of(review))
