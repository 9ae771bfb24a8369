"""Raw JSON requests for setting a scene. Shares no code with the plugin that it helps to judge."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import urllib3

from tests.sandbox.processes import wait_for

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


@dataclass(frozen=True)
class Reply:
    status: int
    headers: urllib3.HTTPHeaderDict
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)

    @property
    def ok(self) -> bool:
        return self.status < 300


class ApiFailure(Exception):
    def __init__(self, request: str, reply: Reply) -> None:
        super().__init__(f"{request}: {reply.status} {reply.text}")
        self.reply = reply
        self.status = reply.status


class Api:
    """A client with a bearer token. A `target` is a URL path, or an object that stands for one."""

    server: str

    def __init__(self, ca_file: Path, token: str) -> None:
        self._token = token
        self._pool = urllib3.PoolManager(
            ca_certs=str(ca_file), maxsize=16, retries=False, timeout=120
        )
        self._resources: dict[tuple[str, str], dict] = {}

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        headers: dict[str, str] | None = None,
        check: bool = True,
    ) -> Reply:
        """Any request. Raises ApiFailure on a refusal unless `check` is false."""
        response = self._pool.request(
            method,
            path if "://" in path else self.server + path,
            body=None if body is None else json.dumps(body),
            headers={
                "Authorization": f"Bearer {self._token}",
                "Content-Type": "application/json",
                **(headers or {}),
            },
        )
        reply = Reply(response.status, response.headers, response.data.decode())
        if check and not reply.ok:
            raise ApiFailure(f"{method} {path}", reply)
        return reply

    def get(self, target: str | dict) -> dict:
        return self.request("GET", self._locate(target)).json

    def exists(self, target: str | dict) -> bool:
        return self.request("GET", self._locate(target), check=False).ok

    def items(self, path: str) -> list[dict]:
        return self.get(path)["items"]

    def create(self, obj: dict, namespace: str | None = None, *, dry_run: bool = False) -> dict:
        query = "?dryRun=All" if dry_run else ""
        return self.request("POST", self.collection(obj, namespace) + query, obj).json

    def apply(self, obj: dict, namespace: str | None = None) -> dict:
        """Create or update, by server-side apply."""
        path = f"{self.path(obj, namespace)}?fieldManager=sandbox&force=true"
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return self.request("PATCH", path, obj, headers=headers).json

    def patch(self, target: str | dict, patch: Any, type: str = "merge") -> dict:
        headers = {"Content-Type": _PATCH_TYPES[type]}
        return self.request("PATCH", self._locate(target), patch, headers=headers).json

    def set_status(self, obj: dict, status: dict) -> dict:
        return self.patch(f"{self.path(obj)}/status", {"status": status})

    def delete(self, target: str | dict) -> None:
        """Delete at once, as no kubelet will confirm it. An object that is gone is no error."""
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        try:
            self.request("DELETE", self._locate(target), options)
        except ApiFailure as failure:
            if failure.status != 404:
                raise

    def path(self, obj: dict, namespace: str | None = None) -> str:
        return f"{self.collection(obj, namespace)}/{obj['metadata']['name']}"

    def collection(self, obj: dict, namespace: str | None = None) -> str:
        api_version = obj["apiVersion"]
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        resource = self._resource(root, obj["kind"])
        if resource["namespaced"]:
            namespace = namespace or obj.get("metadata", {}).get("namespace") or "default"
            root += f"/namespaces/{namespace}"
        return f"{root}/{resource['name']}"

    def _locate(self, target: str | dict) -> str:
        return target if isinstance(target, str) else self.path(target)

    def _resource(self, root: str, kind: str) -> dict:
        def discover() -> dict | None:
            reply = self.request("GET", root, check=False)
            for resource in reply.json["resources"] if reply.ok else []:
                if "/" not in resource["name"]:
                    self._resources[root, resource["kind"]] = resource
            return self._resources.get((root, kind))

        # A new CustomResourceDefinition takes a moment to be served.
        return self._resources.get((root, kind)) or wait_for(discover, f"{kind} in {root}", 20)
