"""What an API server's /metrics says about its admission webhooks."""

import re
from collections import Counter
from dataclasses import dataclass

_FAILED_OPEN = re.compile(
    rb'\napiserver_admission_webhook_fail_open_count\{name="([^"]*)",type="(\w+)"\} (\S+)'
)
_REQUESTS = b"\napiserver_admission_webhook_request_total{"
# A call that failed open has another code, and is not counted as rejected.
_ANSWERED = re.compile(
    re.escape(_REQUESTS) + rb'(?=code="200"|[^}]*rejected="true")'
    rb'[^}]*name="([^"]*)",[^}]*type="(\w+)"\} (\S+)'
)
_START_TIME = re.compile(rb"\nprocess_start_time_seconds (\S+)")
_FROM_FILES = (b'.static.k8s.io"', b"\napiserver_manifest_admission_config_controller_")

# A webhook's name, and whether it is a mutating one. The metric does not name its configuration.
CounterKey = tuple[str, bool]


@dataclass(frozen=True, slots=True)
class AdmissionMetrics:
    # Tells the servers behind one address apart, since each counts on its own.
    server: bytes
    # How often each webhook has failed open. One that never has is absent.
    failed_open: Counter[CounterKey]
    # How often each has answered. None if the server does not say.
    answered: Counter[CounterKey] | None
    # Whether the server loads webhooks or policies from files, which the API does not list.
    has_static_hooks: bool


def parse_admission_metrics(body: bytes) -> AdmissionMetrics | None:
    if not body.startswith(b"# "):
        return None
    started = _START_TIME.search(body)
    return AdmissionMetrics(
        started[1] if started else b"",
        _counted(_FAILED_OPEN, body),
        _counted(_ANSWERED, body) if _REQUESTS in body else None,
        has_static_hooks=any(sign in body for sign in _FROM_FILES),
    )


def _counted(series: re.Pattern[bytes], body: bytes) -> Counter[CounterKey]:
    counts: Counter[CounterKey] = Counter()
    for name, kind, value in series.findall(body):
        counts[name.decode(errors="replace"), kind == b"admit"] += int(float(value))
    return counts
