"""Reads a list page by page, each object once, also when the server forgets where we were."""

from collections.abc import Callable, Iterator

from kubectl_secaudit.kube.bodies import json_object
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.resources import Resource
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode

PAGE_SIZE = 500
_EXPIRIES = 3


def paged(resource: Resource, fetch_page: Callable[[str | None], Json]) -> Iterator[Json]:
    """`fetch_page` takes a continue token."""
    seen: set[str] = set()
    for items in _pages(fetch_page):
        # Taken off the page as they go, so that only what the caller keeps stays in memory.
        items.reverse()
        while items:
            item = items.pop()
            metadata = item["metadata"]
            key = f"{metadata.get('namespace')}/{metadata.get('name')}"
            if key not in seen:
                seen.add(key)
                metadata.pop("managedFields", None)
                item["apiVersion"], item["kind"] = resource.api_version, resource.kind
                yield item


def _pages(fetch_page: Callable[[str | None], Json]) -> Iterator[list[Json]]:
    token = None
    used: set[str] = set()
    expiries = 0
    while True:
        try:
            page = fetch_page(token)
        except ApiError as error:
            expiries += 1
            if error.status != 410 or token is None or expiries > _EXPIRIES:
                raise
            # The server may offer to go on from the same name at a newer revision. If not,
            # start again; the caller skips what it has seen.
            token = error.continue_token or None
            used.clear()
            continue
        yield page["items"] or []
        token = dig(page, "metadata", "continue")
        if not token:
            return
        if token in used:
            raise ClusterError(
                "The API server sent the same page of a list twice; "
                "check any cache or proxy in front of it.",
                ReasonCode.SERVER_ERROR,
            )
        used.add(token)


def parse_page(body: bytes) -> Json | None:
    page = json_object(body)
    if page is None or "items" not in page:
        return None
    items = page["items"] or []
    is_list = isinstance(items, list) and all(type(dig(i, "metadata")) is dict for i in items)
    return page if is_list else None
