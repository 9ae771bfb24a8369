"""Objects that a whole run shares are read once, however many threads ask at the same moment."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from kubectl_secaudit.model.errors import SecauditError

T = TypeVar("T")


class Once:
    """Computes each key's value once, for all threads.

    A SecauditError is remembered too, so that a thousand pods do not repeat one failed request.
    """

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._outcomes: dict[Hashable, tuple[Any, SecauditError | None]] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if (outcome := self._outcomes.get(key)) is None:
            with self._locks.setdefault(key, threading.Lock()):
                if (outcome := self._outcomes.get(key)) is None:
                    outcome = self._outcomes[key] = _outcome(compute)
        value, error = outcome
        if error is not None:
            raise error.with_traceback(None)
        return cast(T, value)


def _outcome(compute: Callable[[], Any]) -> tuple[Any, SecauditError | None]:
    try:
        return compute(), None
    except SecauditError as error:
        return None, error
