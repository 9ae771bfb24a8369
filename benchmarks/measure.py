"""Times two commands in turn, and takes the median of their ratios."""

import json
import subprocess
import sys
from dataclasses import dataclass
from statistics import median

# A child starts with its parent's peak memory, so a small process stands between us and it.
_LAUNCHER = """
import json, os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
started = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - started
print(json.dumps([seconds, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status)]))
"""


@dataclass(frozen=True)
class Command:
    words: list
    environment: dict
    exit_code: int = 0
    # For a sample that stands for more work than it does.
    scale: float = 1

    def run(self) -> tuple[float, float]:
        """Seconds, and peak megabytes."""
        launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, self.words)]
        done = subprocess.run(
            launch, env=self.environment, capture_output=True, text=True, check=True
        )
        seconds, megabytes, code = json.loads(done.stdout)
        if code != self.exit_code:
            raise SystemExit(f"{self.words} gave exit code {code}:\n{done.stderr}")
        return seconds * self.scale, megabytes


@dataclass(frozen=True)
class Timing:
    ours: float
    theirs: float
    ratio: float
    megabytes: float


def side_by_side(ours: Command, theirs: Command, rounds: int) -> Timing:
    """The first round only warms caches."""
    runs = [(ours.run(), theirs.run()) for _ in range(rounds + 1)][1:]
    return Timing(
        median(a for (a, _), _ in runs),
        median(b for _, (b, _) in runs),
        median(a / b for (a, _), (b, _) in runs),
        max(megabytes for (_, megabytes), _ in runs),
    )
