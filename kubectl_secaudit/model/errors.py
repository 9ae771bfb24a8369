"""Failures that a user can act on. The command line prints one as a sentence and exits 2."""


class SecauditError(Exception):
    """Its text names the cause and the next step."""


class InputError(SecauditError):
    """A flag, manifest or config file is wrong."""
