"""One object's way through admission, seen as a pod: as written, as expected and as admitted.

A pod makes one such trip. A file's workload makes one before it, where only its template counts.
"""

from abc import ABC, abstractmethod
from typing import Any

from kubectl_secaudit.admission.dry_run import DryRun
from kubectl_secaudit.admission.plugins import BuiltinPlugins, Stage
from kubectl_secaudit.admission.storing import stored_template
from kubectl_secaudit.admission.unknown import unknown_paths
from kubectl_secaudit.apiserver.defaults import set_pod_defaults, set_template_defaults
from kubectl_secaudit.diff.compare import comparable
from kubectl_secaudit.model.field_path import Path, remove_at, value_at
from kubectl_secaudit.model.objects import Json, clone, dig
from kubectl_secaudit.workloads.workload import Workload, template_keys


class Submission(ABC):
    # Whether the server has already defaulted and validated the template, in a workload.
    was_stored = False

    def __init__(self, attempt: DryRun, template_keys: tuple[str, ...]) -> None:
        self.attempt = attempt
        self.template_keys = template_keys
        template = dig(attempt.sent, *template_keys)
        self.written = comparable(template)
        self.unknown_fields: dict[Path, Any] = {
            path: value_at(template, path)
            for path in unknown_paths(template, attempt.warnings, template_keys)
        }
        # The object as the first policy or webhook is shown it.
        self.first_seen = self._before_mutators()
        # What would come back if only the API server had touched it.
        self.expected = self.view(self.first_seen)
        self.admitted = self.view(attempt.reply) if attempt.reply else None

    def decoded(self) -> Json:
        """A copy of the object that was sent, without the fields that the server does not know."""
        obj = clone(self.attempt.sent)
        for path in self.unknown_fields:
            remove_at(dig(obj, *self.template_keys), path)
        return obj

    @abstractmethod
    def _before_mutators(self) -> Json:
        """The object after the defaults and the built-in plugins."""

    @abstractmethod
    def set_defaults(self, obj: Json) -> None:
        """What the server does after each patch."""

    def builtin_stages(self) -> list[Stage]:
        """What the server does before the first mutator, in order."""
        return [("defaults", self.set_defaults)]

    @abstractmethod
    def after_builtins(self, obj: Json) -> Json:
        """The object after the built-in plugins have run again."""

    @abstractmethod
    def view(self, obj: Json) -> Json:
        """The part of the object that is compared."""


class PodSubmission(Submission):
    def __init__(self, attempt: DryRun, plugins: BuiltinPlugins, *, was_stored: bool) -> None:
        self.plugins = plugins
        self.was_stored = was_stored
        super().__init__(attempt, ())

    def _before_mutators(self) -> Json:
        pod = self.decoded()
        if not self.was_stored:
            set_template_defaults(pod)
        self.plugins.run(pod)
        return pod

    def set_defaults(self, obj: Json) -> None:
        set_template_defaults(obj)
        set_pod_defaults(obj)

    def builtin_stages(self) -> list[Stage]:
        return [("defaults", set_template_defaults), *self.plugins.stages()]

    def after_builtins(self, obj: Json) -> Json:
        pod = clone(obj)
        self.plugins.run(pod)
        return pod

    def view(self, obj: Json) -> Json:
        return comparable(obj)


class WorkloadSubmission(Submission):
    def __init__(self, attempt: DryRun, workload: Workload) -> None:
        self._workload = workload
        super().__init__(attempt, template_keys(workload.subject.kind))

    def _before_mutators(self) -> Json:
        obj = self.decoded()
        self.set_defaults(obj)
        if self.attempt.reply:
            # The reply has the defaults outside the template, which are not modelled.
            obj["spec"] = {**clone(self.attempt.reply["spec"]), **obj["spec"]}
        return obj

    def set_defaults(self, obj: Json) -> None:
        set_template_defaults(dig(obj, *self.template_keys))

    def after_builtins(self, obj: Json) -> Json:
        return obj

    def view(self, obj: Json) -> Json:
        return comparable(stored_template(self._workload, obj))
