"""Build and run the Go webhook in this folder: the real cause of lost fields, not an imitation."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from tests.sandbox import tools
from tests.sandbox.processes import Processes

SOURCE = Path(__file__).parent


def build() -> Path:
    source = b"".join((SOURCE / name).read_bytes() for name in ("main.go", "go.mod", "go.sum"))
    folder = tools.cached(
        f"oldwebhook-{hashlib.sha256(source).hexdigest()[:12]}",
        lambda into: tools.go("build", "-buildvcs=false", "-o", into / "oldwebhook", cwd=SOURCE),
    )
    return folder / "oldwebhook"


@contextlib.contextmanager
def serving(address: str, certificate: Path, key: Path) -> Iterator[int]:
    """Run the webhook, and give the port that it chose."""
    command = [build(), address, certificate, key]
    with contextlib.closing(Processes()) as processes:
        processes.start("webhook", command, lambda: "\n" in processes.log("webhook"))
        yield int(processes.log("webhook").split()[0])
