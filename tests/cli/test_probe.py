"""The flags of `probe`."""

import click
import pytest

from kubectl_secaudit.cli import probe


def parse(line):
    with probe.command.make_context("probe", line.split()) as ctx:
        return ctx.params


def test_probe_labels_and_annotations():
    params = parse("--label a=1,b= --labels=c=3 --annotation k=x,y=z")
    assert params["labels"] == {"a": "1", "b": "", "c": "3"}
    assert params["annotations"] == {"k": "x,y=z"}


@pytest.mark.parametrize("line", ["--label a", "--label =1", "--label a=1,a=2", "-o diff"])
def test_bad_probe_values(line):
    with pytest.raises(click.UsageError):
        parse(line)
