"""The texts that the broad entries share: a reason that names the source, and message globs."""

import re
from collections.abc import Sequence

from kubectl_secaudit.exception_files.match import Part
from kubectl_secaudit.model.masking import mask_glob

_MOST_CANDIDATES = 3


def message_glob(part: Part) -> str:
    """A violation's message, without the names of the workload and the image's tag."""
    message, subject, addition = part.finding.message.strip(), part.subject, part.addition
    if addition and addition.image_repository:
        message = message.replace(addition.value, f"{addition.image_repository}*")
    # A pod's name starts with its workload's. The container's name may too, and it stays.
    workload, namespace = re.escape(subject.name), re.escape(subject.namespace)
    names = rf"(?<![\w.-])({workload}(-[\w-]+)?|{namespace})(?![\w-])"
    own = addition.name if addition else None
    return mask_glob(re.sub(names, lambda name: name[0] if name[0] in ("", own) else "*", message))


def stock_reason(verb: str, parts: Sequence[Part]) -> str:
    changes: Sequence[Part] = [part for part in parts if part.finding.change_check]
    if not changes:
        # A violation's source may be a later mutator, which only changed what was added.
        verb, changes = "Caused", parts
    sources = {part.finding.source for part in changes if part.finding.source}
    if names := sorted({name for each in sources if (name := each.unique_name)}):
        return f"{verb} by {' and '.join(names)}; not yet reviewed."
    candidates = sorted({name for each in sources for name in each.candidates})
    if 1 < len(candidates) <= _MOST_CANDIDATES:
        return f"{verb} by one of {', '.join(candidates)}; not yet reviewed."
    return f"{verb} by a source that is not proven; not yet reviewed."


def one_or_list(globs: Sequence[str]) -> str | tuple[str, ...]:
    return globs[0] if len(globs) == 1 else tuple(globs)
