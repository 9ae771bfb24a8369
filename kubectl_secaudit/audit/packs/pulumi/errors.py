"""The ways in which a Pulumi pack fails to give a verdict."""

from kubectl_secaudit.model.errors import SecauditError


class PolicyFailed(SecauditError):
    """A call threw. Its text is a clause, to follow the policy's name."""


class PolicyHung(PolicyFailed):
    """A call cost the pack its process, by a hang or a crash, and so is dear to repeat."""
