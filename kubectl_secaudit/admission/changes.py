"""Turns differences into the changes of a report: rated, in words, masked and stable."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from kubectl_secaudit.admission.losses import loss_sentence
from kubectl_secaudit.admission.names import stable_text, stable_value
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.apiserver.pod_fields import fields_along
from kubectl_secaudit.diff.compare import ARGUMENT_LISTS, Difference, comparable, compare
from kubectl_secaudit.diff.severity import (
    Rating,
    authored_value,
    is_security_setting,
    rate,
)
from kubectl_secaudit.model.changes import Change
from kubectl_secaudit.model.field_path import ABSENT, Path, is_indexed, render, value_at
from kubectl_secaudit.model.masking import mask_foreign, mask_text, mask_value
from kubectl_secaudit.model.objects import Json, clone
from kubectl_secaudit.model.results import SEVERITY_RANK, Source


class ChangeMaker:
    """For one pod as written and as admitted."""

    def __init__(self, written: Json, admitted: Json) -> None:
        self._written = written
        self._admitted = admitted

    def rated(self, difference: Difference, source: Source) -> Change:
        if source.type == "builtin":
            return self.builtin(difference, source)
        rating = rate(difference, self._written, self._admitted)
        if difference.op == "removed":
            authored = authored_value(difference, self._written)
            difference = replace(
                difference, before=difference.before if authored is ABSENT else authored
            )
        return self.change(difference, rating, source)

    def builtin(self, difference: Difference, source: Source) -> Change:
        who = source.name or " or ".join(source.candidates) or "the API server"
        return self.change(difference, ("info", f"Kubernetes itself does this ({who})."), source)

    def unknown_field(self, path: Path, value: Any, release: int | None) -> Change:
        known = fields_along(path)
        if known and release is not None and known[-1].since > release:
            message = (
                f"The server (1.{release}) is too old for this field, "
                f"which came in 1.{known[-1].since}. {loss_sentence(path, value)}"
            )
        else:
            message = "The server drops this unknown field; check its spelling and indentation."
        rating: Rating = ("high" if is_security_setting(path) else "medium", message)
        source = Source("unknown-field", evidence="server")
        return self.change(Difference(path, "removed", mask_foreign(value, path)), rating, source)

    def change(self, difference: Difference, rating: Rating, source: Source) -> Change:
        severity, message = rating
        path = difference.path
        before = self._shown(difference.before, path, self._written)
        after = self._shown(difference.after, path, self._admitted)
        return Change(
            stable_text(render(path)),
            difference.op,
            before,
            after,
            severity,
            mask_text(message),
            source,
        )

    @staticmethod
    def _shown(value: Any, path: Path, pod: Json) -> Any:
        if value is ABSENT:
            return None
        if isinstance(value, str) and is_indexed(path[-1]) and path[-2] in ARGUMENT_LISTS:
            # Whether an argument is secret depends on the flag before it.
            words = value_at(pod, path[:-1])
            if isinstance(words, list) and value in words:
                return mask_value(words, path[:-1])[words.index(value)]
        if path[-1] == "value" and isinstance(name := value_at(pod, (*path[:-1], "name")), str):
            return mask_value({"name": name, "value": value})["value"]
        return stable_value(mask_value(value, path))


def by_server(name: str) -> Source:
    return Source("builtin", name, "server")


def builtin_changes(submission: Submission) -> Iterator[Change]:
    """What defaults and plugins did before any webhook, stage by stage."""
    obj = submission.decoded()
    for name, edit in submission.builtin_stages():
        before = clone(submission.view(obj))
        edit(obj)
        yield from stage_changes(before, submission.view(obj), name)


def stage_changes(before: Json, after: Json, name: str) -> Iterator[Change]:
    maker = ChangeMaker(before, after)
    for difference in compare(comparable(before), comparable(after), exact=True):
        yield maker.builtin(difference, by_server(name))


def in_order(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(sorted(changes, key=lambda c: (-SEVERITY_RANK[c.severity], c.path, c.op)))


def shown_pod(pod: Json) -> Json:
    metadata = {key: value for key, value in pod["metadata"].items() if key != "managedFields"}
    shown: Json = mask_value({**pod, "metadata": metadata})
    return shown
