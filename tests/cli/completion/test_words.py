"""The candidates that come from the commands' own definitions."""

import pytest

from kubectl_secaudit.cli.completion.words import complete
from kubectl_secaudit.cli.main import COMMANDS


def candidates(line):
    return list(complete(line.split(" ")).candidates)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", list(COMMANDS)),
        ("d", ["diff"]),
        ("nonsense ", []),
        ("diff --show-p", ["--show-pod"]),
        ("diff -o j", ["json", "junit"]),
        ("diff --replay=", ["off", "proxy", "all"]),
        ("diff -A --fail-on h", ["high"]),
        ("diff de", ["deployments"]),
        ("diff sts", ["sts"]),
        ("diff deploy,st", ["deploy,statefulsets"]),
        ("diff deploy/web da", ["daemonsets/"]),
        ("diff -f app.yaml ", []),
        ("diff -n ", []),
        ("probe ", []),
        ("audit --policy-pack re", ["restricted"]),
        ("completion z", ["zsh"]),
        ("completion zsh ", []),
    ],
)
def test_with_no_cluster(line, expected):
    assert candidates(line) == expected


def test_file_names_are_offered_only_for_paths():
    assert complete(["diff", "-f", ""]).directive == 0
    assert complete(["diff", "--token", ""]).directive == 4
