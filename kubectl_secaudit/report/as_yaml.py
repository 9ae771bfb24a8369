"""`-o yaml`, and the pieces of YAML that other formats show."""

import re
from typing import Any

import yaml

from kubectl_secaudit.model.report import Report
from kubectl_secaudit.report.as_json import document_of
from kubectl_secaudit.report.text import Screen, without_log_commands

# Text that no dialect of YAML takes for another type, and that needs no escape.
_BARE = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)(?!.*##)[A-Za-z/][ -~]*")
# A folded line could start with something that a CI runner obeys.
_NEVER_FOLD = 2**30


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    # JSON and file names can hold a lone surrogate, which YAML cannot.
    valid = text.encode(errors="backslashreplace").decode()
    style = None if _BARE.fullmatch(valid) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", valid, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(str, _represent_text)


def render(report: Report, screen: Screen) -> str:
    return yaml_text(document_of(report))


def yaml_text(value: Any) -> str:
    """YAML in ASCII alone, with each scalar on one line."""
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=_NEVER_FOLD)
    return without_log_commands(text)
