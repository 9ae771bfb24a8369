"""The earlier wording of findings' messages.

An exception can be pinned to a message, and it must keep matching after the message is reworded.
Whoever rewords a finding's message adds a row here. A row is never removed.
"""

# A phrase as it reads today, and as an earlier release had it.
REWORDED = (
    (
        "The removed value equals the default, so the pod behaves the same. "
        "A policy that needs the field set may reject it.",
        "That is the default too, but it is no longer demanded, as a policy may require.",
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
)


def released_wording(message: str) -> str:
    for current, released in REWORDED:
        message = message.replace(current, released)
    return message
