"""Write policy packs and their configs, and return the flags that name them."""

import json
import textwrap
from pathlib import Path

from tests.builders import stream

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = ROOT / "examples" / "policies"


def pack_flags(folder, *objects, config=None, name="team"):
    """Write a pack, and its config if it has one, and give the flags that name them."""
    path = folder / f"{name}.yaml"
    path.write_text(stream(*objects))
    return ["--policy-pack", path, *([] if config is None else config_flags(folder, config))]


def config_flags(folder, config):
    path = folder / f"config-{len(list(folder.glob('config-*')))}.json"
    path.write_text(json.dumps(config))
    return ["--policy-pack-config", path]


_PULUMI_PRELUDE = """
import os, time
from pulumi_policy import *
with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
print("starting up")

def on_resources(name, validate=None, **options):
    return ResourceValidationPolicy(name, f"About {name}.", validate, **options)

def objecting(args, report):
    report("no")
"""


def python_pack(folder, policies, *, code="", options=""):
    (folder / "PulumiPolicy.yaml").write_text("runtime: python\n")
    call = f"PolicyPack('team', [{policies}], EnforcementLevel.MANDATORY, {options})"
    (folder / "__main__.py").write_text(f"{_PULUMI_PRELUDE}{textwrap.dedent(code)}\n{call}\n")
    return ["--policy-pack", folder]
