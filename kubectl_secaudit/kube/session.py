"""Requests to the API server: credentials, bounded retries, and giving up on a dead server.

There is a GET, a POST that always says `dryRun=All`, and a POST to a Service's proxy. Nothing
here can persist an object.
"""

import os
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from kubectl_secaudit.kube import replies
from kubectl_secaudit.kube.auth.credentials import Credentials, impersonation_headers
from kubectl_secaudit.kube.auth.exec_plugin import Credential
from kubectl_secaudit.kube.bodies import encode, json_object
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.http import Endpoint, NoReply, Reply, Request
from kubectl_secaudit.kube.once import Once
from kubectl_secaudit.kube.options import DEFAULT_REQUEST_TIMEOUT, ConnectionOptions
from kubectl_secaudit.kube.profile import Profile
from kubectl_secaudit.kube.proxies import is_loopback
from kubectl_secaudit.kube.retry import Breaker, Limiter
from kubectl_secaudit.kube.service_proxy import proxy_path
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

# Turns the body of a success into a value, or into None when it is not what was asked for.
Parser = Callable[[bytes], Any]

_BACKOFF = (0.05, 0.2, 0.5, 1.0, 1.5)
_THROTTLED_RETRIES = 8
_PROBE_TIMEOUT = 5.0
_FEWEST_FAILURES = 8
_SHORTEST_REST = 2.0


class Answer(NamedTuple):
    value: Any
    warnings: tuple[str, ...]
    audit_id: str


@dataclass
class _Fault(Exception):
    """An attempt that failed for no reason in the request, and how often it is worth repeating."""

    error: ClusterError
    retries: int
    retry_after: float | None = None


class Session:
    def __init__(self, profile: Profile, options: ConnectionOptions) -> None:
        self._cluster = profile.cluster
        self._server: str = profile.cluster["server"]
        self._options = options
        self._credentials = Credentials(profile, options)
        self._impersonation = tuple(impersonation_headers(profile.user))
        # On loopback, compressing a page takes longer than sending it.
        self._compress = not (self._cluster.get("disable-compression") or is_loopback(self._server))
        self._limiter = Limiter(options.concurrency)
        # More than one wave of requests must fail before the others are given up.
        self._patience = max(_FEWEST_FAILURES, options.concurrency + 1)
        self._breaker = Breaker(2 * self._patience, _SHORTEST_REST)
        self._probing = threading.Lock()
        self._once = Once()
        self._has_answered = False

    def get(
        self,
        path: str,
        parse: Parser,
        query: Mapping[str, str | None] | None = None,
        accept: str = "application/json",
    ) -> Any:
        given = urlencode({k: v for k, v in (query or {}).items() if v}, errors="replace")
        headers = (*self._impersonation, ("Accept", accept))
        if self._compress:
            headers += (("Accept-Encoding", "gzip"),)
        target = f"{path}?{given}" if given else path
        return self._call(Request("GET", target, headers, None, self._options.timeout), parse).value

    def dry_run(self, path: str, body: Json, parse: Parser, as_user: str | None = None) -> Answer:
        headers = tuple(impersonation_headers({"as": as_user})) if as_user else self._impersonation
        target = f"{path}?dryRun=All"
        request = Request("POST", target, headers, encode(body), self._options.timeout)
        return self._call(request, parse)

    def post_to_service(self, service: Json, body: bytes, timeout: float, limit: int) -> Reply:
        """Raises NoReply. What a Service does says nothing of the API server's health."""
        self._breaker.check()
        request = Request("POST", proxy_path(service), self._impersonation, body, timeout, limit)
        return self._send(request, _is_refused_by_the_server)

    def _call(self, request: Request, parse: Parser) -> Answer:
        path = request.path.partition("?")[0]
        path_breaker = self._once.get(
            (request.method, path), lambda: Breaker(self._patience, _SHORTEST_REST)
        )
        self._breaker.check()
        path_breaker.check()
        started = time.monotonic()
        try:
            answer = self._retrying(request, parse)
        except _Fault as fault:
            path_breaker.failed(fault.error, started)
            with self._probing:
                if not self._breaker.tripped_since(started):
                    self._breaker.failed(fault.error, started, surely=self._is_gone(fault.error))
            raise fault.error from None
        except ApiError as refusal:
            self._answered()
            if webhook := replies.hung_webhook(refusal):
                path_breaker.failed(_not_sent(webhook), started)
            else:
                path_breaker.succeeded()
            raise
        self._answered()
        path_breaker.succeeded()
        return answer

    def _answered(self) -> None:
        self._has_answered = True
        self._breaker.succeeded()

    def _retrying(self, request: Request, parse: Parser) -> Answer:
        give_up_at = time.monotonic() + (request.timeout or DEFAULT_REQUEST_TIMEOUT)
        retries = 0
        while True:
            try:
                return self._attempt(request, parse)
            except _Fault as fault:
                backoff = _BACKOFF[min(retries, len(_BACKOFF) - 1)]
                # The jitter keeps threads that failed together from coming back together.
                pause = max(backoff, fault.retry_after or 0) + random.uniform(0, backoff / 4)
                if retries >= fault.retries or time.monotonic() + pause > give_up_at:
                    raise
            time.sleep(pause)
            retries += 1

    def _attempt(self, request: Request, parse: Parser) -> Answer:
        audit_id = _new_audit_id()
        try:
            reply = self._send(request, _is_not_from_admission, ("Audit-Id", audit_id))
        except NoReply as failure:
            error = replies.unanswered(failure, self._server)
            raise _Fault(error, self._retries_for(failure)) from None
        if 200 <= reply.status < 300 and (value := parse(reply.body)) is not None:
            return Answer(value, replies.warnings_of(reply), audit_id)
        error = replies.refusal(reply, self._server, audit_id)
        if replies.is_from_admission(error):
            raise error
        if reply.status == 429:
            raise _Fault(error, _THROTTLED_RETRIES, replies.retry_after(reply))
        if reply.status >= 500:
            raise _Fault(error, len(_BACKOFF), replies.retry_after(reply))
        if isinstance(error, ApiError):
            raise error
        raise _Fault(error, 2)

    def _retries_for(self, failure: NoReply) -> int:
        if failure.kind == "broken":
            return len(_BACKOFF)
        # A server that has answered may be restarting; one that never has is the wrong address.
        if failure.kind in ("connect", "tls") and self._has_answered:
            return len(_BACKOFF)
        return 0

    def _send(
        self, request: Request, blames_login: Callable[[Reply], bool], *extra: tuple[str, str]
    ) -> Reply:
        """One exchange, and up to two more when a 401 `blames_login` and that can be renewed."""
        queued = time.monotonic()
        for _ in range(3):
            with self._limiter:
                if cause := self._breaker.tripped_since(queued):
                    raise cause.with_traceback(None)
                credential = self._credentials.current()
                sent_at = time.monotonic()
                reply = self._exchange(request, credential, extra)
                if reply.status == 429:
                    self._limiter.throttled(sent_at)
                else:
                    self._limiter.served()
            if reply.status != 401 or not blames_login(reply):
                self._credentials.accepted()
                break
            if not self._credentials.replace_rejected(credential):
                break
        return reply

    def _exchange(
        self, request: Request, credential: Credential, extra: tuple[tuple[str, str], ...] = ()
    ) -> Reply:
        headers = request.headers + extra
        if credential.authorization:
            headers += (("Authorization", credential.authorization),)
        return self._endpoint(credential.client_pem).exchange(replace(request, headers=headers))

    def _endpoint(self, client_pem: bytes | None) -> Endpoint:
        """A renewed client certificate needs connections of its own."""
        return self._once.get(
            client_pem, lambda: Endpoint(self._cluster, self._options.concurrency, client_pem)
        )

    def _is_gone(self, error: ClusterError) -> bool:
        """Whether the whole server is away, and not just one slow webhook or aggregated API."""
        if error.reason_code == ReasonCode.THROTTLED:
            return False
        timeout = min(_PROBE_TIMEOUT, self._options.timeout or _PROBE_TIMEOUT)
        probe = Request("GET", "/version", timeout=timeout)
        try:
            # Not through the limiter, whose every place may be held by a stalled request.
            reply = self._exchange(probe, self._credentials.current())
        except (NoReply, ClusterError):
            return True
        return reply.status != 429 and (reply.status >= 500 or not json_object(reply.body))


def _is_not_from_admission(reply: Reply) -> bool:
    refusal = replies.status_error(reply)
    return refusal is None or not replies.is_from_admission(refusal)


def _is_refused_by_the_server(reply: Reply) -> bool:
    return replies.status_error(reply) is not None


def _not_sent(webhook: str) -> ClusterError:
    return ClusterError(
        f'Not sent, as this namespace\'s last dry-runs all timed out in webhook "{webhook}"; '
        "repair that webhook and run again.",
        ReasonCode.WEBHOOK_DOWN,
    )


def _new_audit_id() -> str:
    digits = os.urandom(16).hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
