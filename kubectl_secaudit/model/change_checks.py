"""The kinds of change. Each has an id that stays the same if its severity changes.

JSON and exceptions files call that id `check`. docs/checks.md is generated from this table.
"""

from enum import Enum

_ACCEPT = "If that is intended, accept it with an exception."
_RESTORE = "Upgrade or reconfigure the source so that it keeps what was written."


class ChangeCheck(Enum):
    """A member's value is what it finds, and then what to do about that."""

    # Security settings.
    PRIVILEGE_GAINED = (
        "The pod, or a container that the author wrote, gains a privilege.",
        f"Reconfigure the source so that it does not grant the privilege. {_ACCEPT}",
    )
    SECURITY_SETTING_LOST = ("A security setting that the author wrote is removed.", _RESTORE)
    SECURITY_SETTING_REPLACED = (
        "A security setting that the author wrote gets another value, or is overridden.",
        "Write the admitted value in the template, or accept the change with an exception.",
    )
    SERVICE_ACCOUNT_REPLACED = (
        "The pod runs as another service account than the template's, `default` included.",
        "Name that account in the template, or reconfigure the source so that it keeps yours.",
    )

    # What the author wrote is lost.
    FIELD_LOST = ("A field that the author wrote is removed, or reset to its default.", _RESTORE)
    UNKNOWN_FIELD = (
        "The API server does not know a field, and drops it.",
        "Correct the field's spelling and indentation, or upgrade the cluster.",
    )
    ADDITION_UNDONE = (
        "One mutator adds a recent field or a security setting, and a later one removes it.",
        "Upgrade or reconfigure the later one so that it keeps the field.",
    )
    VARIABLE_OVERRIDDEN = (
        "An injected variable wins over one that the author wrote.",
        "Rename the variable, or configure the source to use your value.",
    )
    VARIABLE_UNEXPANDED = (
        "A variable's `$(NAME)` no longer expands, because NAME now comes after it.",
        "Define the variable in the template, before the one that refers to it.",
    )
    INIT_CONTAINERS_REORDERED = (
        "The author's init containers start in another order.",
        "Reconfigure the source so that it keeps their order.",
    )

    # The pod will not work.
    DENIED_BY_DEFAULT = (
        "A value from a LimitRange, a RuntimeClass or the default PriorityClass gets the pod "
        "denied.",
        "Set the value in the template, or change the object that gives it.",
    )
    REPLICA_SET_CHANGED = (
        "A Deployment's ReplicaSet is changed, so its controller creates new ones without end.",
        "Make the source change Deployments or pods, and not ReplicaSets.",
    )

    # Changes that are usually intended.
    CONTAINER_INJECTED = ("A container is added.", _ACCEPT)
    FIELD_ADDED = ("Anything else is added, such as a variable, a volume or a label.", _ACCEPT)
    VALUE_REPLACED = (
        "A value is replaced, such as an image, a probe's handler or a wrapped command.",
        _ACCEPT,
    )
    RESOURCES_LOWERED = (
        "A request or limit is lowered.",
        f"Make sure that the container can run with less. {_ACCEPT}",
    )
    RESOURCES_RAISED = ("A request or limit is raised.", _ACCEPT)
    VARIABLES_REORDERED = ("Variables are reordered, and every reference still expands.", _ACCEPT)
    TOKEN_STILL_MOUNTED = (
        "`automountServiceAccountToken` is turned off after the token's volume was added.",
        "Turn it off in the template or on the ServiceAccount.",
    )
    BUILTIN_CHANGE = (
        "A controller, a default or a built-in admission plugin changes the pod, as expected.",
        "Nothing needs to be done.",
    )

    def __init__(self, description: str, next_step: str) -> None:
        self.description = description
        self.next_step = next_step

    @property
    def id(self) -> str:
        return self.name.lower().replace("_", "-")
