"""Reads images' names, and tells a mirrored image from another image."""

SAME_IMAGE, MOVED_IMAGE, OTHER_IMAGE = "image=same", "image=moved", "image=other"
_DOCKER_HUB = ("docker.io", "index.docker.io")


def image_repository(image: str) -> str:
    """An image's name without its tag and digest. A registry's port is kept."""
    name = image.partition("@")[0]
    before, _, after = name.rpartition(":")
    return before if before and "/" not in after else name


def image_setting(written: str, admitted: str) -> str:
    """Whether the repository is the same, has the same name under a new prefix, or is another."""
    was, now = _registry_and_name(written), _registry_and_name(admitted)
    if was == now:
        return SAME_IMAGE
    return MOVED_IMAGE if f"/{now[1]}".endswith(f"/{was[1]}") else OTHER_IMAGE


def _registry_and_name(image: str) -> tuple[str, str]:
    repository = image_repository(image)
    registry, slash, name = repository.partition("/")
    if not (slash and ("." in registry or ":" in registry or registry == "localhost")):
        registry, name = _DOCKER_HUB[0], repository
    if registry in _DOCKER_HUB:
        return _DOCKER_HUB[0], name.removeprefix("library/")
    return registry, name
