"""A client of the gRPC service `pulumirpc.Analyzer`, in plain JSON."""

from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf import empty_pb2, json_format
from pulumi.runtime.proto import analyzer_pb2, analyzer_pb2_grpc

from kubectl_secaudit.audit.packs.pulumi.process import PackProcess, PolicyFailed, PolicyHung
from kubectl_secaudit.model.objects import Json

# A stack policy sees every resource in one call, so its timeout grows with their number.
_RESOURCES_PER_TIMEOUT = 200
_CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 400 * 1024 * 1024),
)


class Analyzer:
    """Calls one pack's process. After a hang or a crash, the next call starts a new one."""

    def __init__(self, process: PackProcess, timeout: float) -> None:
        self._process = process
        self._timeout = timeout
        self._channel: Any = None
        self._configured: Json | None = None

    def info(self) -> Json:
        info: Json = _with_integers(self._call("GetAnalyzerInfo", empty_pb2.Empty()))
        return info

    def analyze(self, config: Json, resource: Json) -> Json:
        return self._ask("Analyze", analyzer_pb2.AnalyzeRequest(), resource, config)

    def remediate(self, config: Json, resource: Json) -> Json:
        return self._ask("Remediate", analyzer_pb2.AnalyzeRequest(), resource, config)

    def analyze_stack(self, config: Json, resources: Sequence[Json]) -> Json:
        request = analyzer_pb2.AnalyzeStackRequest()
        timeouts = 1 + len(resources) // _RESOURCES_PER_TIMEOUT
        return self._ask("AnalyzeStack", request, {"resources": list(resources)}, config, timeouts)

    def close(self) -> None:
        channel, self._channel, self._configured = self._channel, None, None
        self._process.stop()
        if channel is not None:
            channel.close()

    def _ask(
        self, method: str, request: Any, fields: Json, config: Json, timeouts: int = 1
    ) -> Json:
        if config != self._configured:
            self._configured = None
            configure = analyzer_pb2.ConfigureAnalyzerRequest()
            self._call("Configure", _filled(configure, {"policyConfig": config}))
            self._configured = config
        return self._call(method, _filled(request, fields), timeouts)

    def _call(self, method: str, request: Any, timeouts: int = 1) -> Json:
        timeout = self._timeout * timeouts
        if self._channel is None:
            address = f"127.0.0.1:{self._process.start()}"
            self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        stub = analyzer_pb2_grpc.AnalyzerStub(self._channel)
        try:
            reply: Json = json_format.MessageToDict(getattr(stub, method)(request, timeout=timeout))
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                self.close()
                raise PolicyHung(
                    f"it did not answer in {timeout:g} s (see --policy-timeout)"
                ) from None
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                self.close()
                raise PolicyHung("it ended the pack's process") from None
            raise PolicyFailed(_without_stack_trace(error.details() or "")) from None
        return reply


def _filled(message: Any, fields: Json) -> Any:
    try:
        return json_format.ParseDict(fields, message)
    except (json_format.ParseError, ValueError, OverflowError) as error:
        raise PolicyFailed("the object does not fit Pulumi's protocol") from error


def _with_integers(value: Any) -> Any:
    """Turn whole floats into integers, since the protocol sends `minLength: 1` as 1.0."""
    if isinstance(value, dict):
        return {key: _with_integers(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_stack_trace(details: str) -> str:
    lines = (line.strip() for line in details.splitlines())
    return " ".join(line for line in lines if line and not line.startswith("at "))
