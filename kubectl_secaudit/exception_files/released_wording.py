"""The earlier wording of findings' messages.

An exception can be pinned to a message, and it must keep matching after the message is reworded.
Whoever rewords a finding's message adds a row here. A row is never removed.
"""

import re

_WAS_DEFAULT = "That is the default too, but it is no longer demanded, as a policy may require."

# A phrase as it reads today, and as an earlier release had it.
REWORDED = (
    (
        "The removed value equals the default, so the pod behaves the same. "
        "A policy that needs the field set may reject it.",
        _WAS_DEFAULT,
    ),
    (
        "The token is still mounted: the API server added its volume",
        "The token is mounted all the same: the API server added its volume",
    ),
    (
        "Real pods are denied too until that webhook answers. Fix it and run again.",
        "Real pods are refused too until that webhook answers; mend it and run again.",
    ),
    (
        "The quota is full, so the pod could not be tried. Free or raise the quota, and run again.",
        "This says nothing of the template; free or raise the quota, and run again.",
    ),
    (
        "Run again once the namespace has been deleted or created again.",
        "Run again once the namespace is gone or made anew.",
    ),
    (
        "so the controller's pod may get a different result.",
        "so the controller's pod may fare differently.",
    ),
    ('Its ConfigMap "', 'The API server answered 404: configmaps "'),
    ('" was not found; check the name', '" not found; check the name'),
    (
        "Check -n, or create the namespace.",
        "Create it; for files, --stand-in-namespace can name one to stand in for it.",
    ),
)

_INHERITS = re.compile(
    r"The container loses its (\S+) \((.*?)\), and now inherits .* from the pod\."
)
# What an earlier release had in place of that sentence, by the field that is lost.
_BEFORE_INHERITS = {
    "appArmorProfile": "The runtime's default AppArmor profile applies instead of {value}.",
    "seccompProfile": (
        "The {value} seccomp profile no longer applies; without one of the pod's, the node's "
        "default does, which is usually none."
    ),
    "seLinuxOptions": (
        "The runtime picks the SELinux label, with a random level, so files shared with other "
        "pods may become unreadable."
    ),
    "runAsUser": (
        "The process runs as the pod's or the image's user, which may be root, instead of {value}."
    ),
    "runAsGroup": (
        "The process runs in the pod's or the image's group, which may be root's, instead of "
        "{value}."
    ),
    "runAsNonRoot": (
        "This no longer decides whether the kubelet refuses to start a container as root."
    ),
    "windowsOptions": "The Windows container runs with the image's default identity.",
    "windowsOptions.hostProcess": (
        "The container runs isolated instead of as a process of the Windows host."
    ),
}
_DEFAULTS = (("appArmorProfile", "RuntimeDefault"), ("windowsOptions.hostProcess", "false"))


def released_wording(message: str) -> str:
    for current, released in REWORDED:
        message = message.replace(current, released)
    return _INHERITS.sub(_before_inherits, message)


def _before_inherits(sentence: re.Match[str]) -> str:
    field, value = sentence.groups()
    if (field, value) in _DEFAULTS:
        return _WAS_DEFAULT
    return _BEFORE_INHERITS.get(field, "The pod runs without it.").format(value=value)
