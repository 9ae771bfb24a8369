"""Requests to the API server: credentials, bounded retries, and giving up on a dead server.

There is a GET, a POST and a PATCH that always say `dryRun=All`, and a POST to a Service's proxy.
Nothing here can persist an object.
"""

import threading
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from kubectl_secaudit.kube import replies
from kubectl_secaudit.kube.auth.credentials import Credentials, impersonation_headers
from kubectl_secaudit.kube.auth.exec_plugin import Credential
from kubectl_secaudit.kube.auth.kubeconfig import Profile
from kubectl_secaudit.kube.errors import ApiError, ClusterError, CutOff, RequestTest
from kubectl_secaudit.kube.http import Endpoint, Request
from kubectl_secaudit.kube.once import Once
from kubectl_secaudit.kube.options import DEFAULT_REQUEST_TIMEOUT, ConnectionOptions
from kubectl_secaudit.kube.proxies import is_loopback
from kubectl_secaudit.kube.replies import NoReply, Reply, json_object
from kubectl_secaudit.kube.resources import service_proxy_path
from kubectl_secaudit.kube.retry import (
    AttemptFailed,
    Breaker,
    HeldBack,
    Limiter,
    retry_after,
    with_retries,
)
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

# Turns the body of a success into a value, or into None when it is not what was asked for.
Parser = Callable[[bytes], Any]
# That value, the server's warnings, and the request's audit id.
_Parsed = tuple[Any, tuple[str, ...], str]

_RETRIES = 5
_THROTTLED_RETRIES = 8
# For a page that is not from Kubernetes, such as a load balancer's.
_FOREIGN_PAGE_RETRIES = 2
_PROBE_TIMEOUT = 5.0
_FEWEST_FAILURES = 8
_SHORTEST_REST = 2.0
# The server gives up on a write after 34 s. A 504 that comes sooner has another cause.
_SOONEST_CUT_OFF = 33.0


class _DeadlinePassed(AttemptFailed):
    def __init__(self, error: ApiError) -> None:
        super().__init__(error, retries=0)
        self.message = error.message


class Session:
    """Sends requests to one API server as one user. Thread-safe."""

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
        self._failure_threshold = max(_FEWEST_FAILURES, options.concurrency + 1)
        self._breaker = Breaker(2 * self._failure_threshold, _SHORTEST_REST)
        self._held_back = HeldBack()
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
        value, _, _ = self._call(
            Request("GET", target, headers, None, self._options.timeout), parse
        )
        return value

    def dry_run(self, path: str, body: Json, parse: Parser, as_user: str | None = None) -> _Parsed:
        headers = tuple(impersonation_headers({"as": as_user})) if as_user else self._impersonation
        target = f"{path}?dryRun=All"
        request = Request("POST", target, headers, body, self._options.timeout)
        self._held_back.check(path, body)
        parsed = self._call(request, parse)
        self._held_back.succeeded(path, body)
        return parsed

    def dry_run_patch(self, path: str, merge_patch: Json, parse: Parser) -> _Parsed:
        headers = (*self._impersonation, ("Content-Type", "application/merge-patch+json"))
        target = f"{path}?dryRun=All"
        request = Request("PATCH", target, headers, merge_patch, self._options.timeout)
        return self._call(request, parse)

    def post_to_service(self, service: Json, body: Json, timeout: float, limit: int) -> Reply:
        """POST through the Service proxy. Raises NoReply, which does not trip the breaker."""
        self._breaker.check()
        path = service_proxy_path(service)
        request = Request("POST", path, self._impersonation, body, timeout, limit)
        return self._send(request, _is_from_the_api_server)

    def _call(self, request: Request, parse: Parser) -> _Parsed:
        path = request.path.partition("?")[0]
        path_breaker = self._once.get(
            (request.method, path), lambda: Breaker(self._failure_threshold, _SHORTEST_REST)
        )
        self._breaker.check()
        path_breaker.check()
        started = time.monotonic()
        try:
            seconds = request.timeout or DEFAULT_REQUEST_TIMEOUT
            parsed = with_retries(lambda: self._attempt(request, parse), seconds)
        except AttemptFailed as failure:
            path_breaker.failed(failure.error, started)
            with self._probing:
                if not self._breaker.tripped_since(started):
                    self._breaker.failed(
                        failure.error, started, surely=self._is_gone(failure.error)
                    )
            if isinstance(failure, _DeadlinePassed):
                raise self._cut_off(failure.message, path_breaker, started) from None
            raise failure.error from None
        except ApiError as error:
            self._answered()
            if webhook := replies.hung_webhook(error):
                path_breaker.failed(_not_sent(webhook), started)
            else:
                path_breaker.succeeded()
            raise
        self._answered()
        path_breaker.succeeded()
        return parsed

    def _cut_off(self, message: str, path_breaker: Breaker, started: float) -> CutOff:
        def hold_back(belongs: RequestTest) -> None:
            self._held_back.add(belongs, message, started)
            # The server is not at fault, so requests outside that group must still be sent.
            path_breaker.succeeded()
            self._answered()

        return CutOff(message, hold_back, was_sent=True)

    def _answered(self) -> None:
        self._has_answered = True
        self._breaker.succeeded()

    def _attempt(self, request: Request, parse: Parser) -> _Parsed:
        audit_id, started = str(uuid.uuid4()), time.monotonic()
        try:
            reply = self._send(request, _is_not_from_admission, ("Audit-Id", audit_id))
        except NoReply as failure:
            error = replies.no_reply_error(failure, self._server)
            raise AttemptFailed(error, self._retries_for(failure)) from None
        if 200 <= reply.status < 300 and (value := parse(reply.body)) is not None:
            return value, replies.warnings_of(reply), audit_id
        error = replies.error_for(reply, self._server, audit_id)
        if replies.is_from_admission(error):
            raise error
        if reply.status == 429:
            raise AttemptFailed(error, _THROTTLED_RETRIES, retry_after(reply))
        is_late = request.method != "GET" and time.monotonic() - started >= _SOONEST_CUT_OFF
        if reply.status == 504 and is_late and isinstance(error, ApiError):
            raise _DeadlinePassed(error)
        if reply.status >= 500:
            raise AttemptFailed(error, _RETRIES, retry_after(reply))
        if isinstance(error, ApiError):
            raise error
        raise AttemptFailed(error, _FOREIGN_PAGE_RETRIES)

    def _retries_for(self, failure: NoReply) -> int:
        if failure.kind == "broken":
            return _RETRIES
        # A server that has answered may be restarting; one that never has is the wrong address.
        if failure.kind in ("connect", "tls") and self._has_answered:
            return _RETRIES
        return 0

    def _send(
        self, request: Request, is_about_login: Callable[[Reply], bool], *extra: tuple[str, str]
    ) -> Reply:
        """Send a request. After a 401 that is about the login, renew it and send again."""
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
            if reply.status != 401 or not is_about_login(reply):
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
        """The connections for one client certificate. A renewed certificate needs new ones."""
        return self._once.get(
            client_pem, lambda: Endpoint(self._cluster, self._options.concurrency, client_pem)
        )

    def _is_gone(self, error: ClusterError) -> bool:
        """Whether the whole server is down, and not just one slow webhook or aggregated API."""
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
    error = replies.status_error(reply)
    return error is None or not replies.is_from_admission(error)


def _is_from_the_api_server(reply: Reply) -> bool:
    return replies.status_error(reply) is not None


def _not_sent(webhook: str) -> ClusterError:
    return ClusterError(
        f'Not sent, as this namespace\'s last dry-runs all timed out in webhook "{webhook}"; '
        "repair that webhook and run again.",
        ReasonCode.WEBHOOK_DOWN,
    )
