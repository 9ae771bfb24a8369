"""Every released command and flag is still there. Never regenerate `data/`."""

import json
import re

import pytest

from tests.e2e.released.scene import DATA

FLAGS = json.loads((DATA / "flags.json").read_text())


def flags_with(key):
    return [
        pytest.param(command, flag["names"][-1], flag[key], id=f"{command} {flag['names'][-1]}")
        for command, flags in FLAGS.items()
        for flag in flags
        if key in flag
    ]


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_accepts_its_flags(secaudit, command):
    words = []
    for flag in FLAGS[command]:
        for name in flag["names"]:
            # A value that looks like a flag is an error, unless the flag before it consumes it.
            words += [name, "--a-value"] if flag["takesValue"] else [name]
    result = secaudit.in_process(command, *words, "--help")
    assert result.code == 0, result
    assert result.out.startswith(f"Usage: kubectl secaudit {command}")


@pytest.mark.parametrize(("command", "flag", "choices"), flags_with("choices"))
def test_a_flag_keeps_its_choices(secaudit, command, flag, choices):
    result = secaudit.in_process(command, f"{flag}=no-such-choice")
    assert result.code == 2, result
    assert set(re.findall(r"'([\w-]+)'", result.err)) >= set(choices)


@pytest.mark.parametrize(("command", "flag", "default"), flags_with("default"))
def test_a_flag_keeps_its_default(secaudit, command, flag, default):
    entries = re.split(r"\n  (?=-)", secaudit.in_process(command, "--help").out)
    [entry] = [each for each in entries if re.match(rf"(\S+, )*{flag}\s", each)]
    assert re.search(rf"\[default: {re.escape(default)}[];]", " ".join(entry.split()))
