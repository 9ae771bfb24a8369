"""Says in one phrase what a source does to many workloads.

Containers, privileges and lowered resources are always named. The rest may be only counted.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from kubectl_secaudit.model.additions import Addition
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.details import ChangeDetail
from kubectl_secaudit.model.field_path import Item, Path
from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.objects import CONTAINER_LISTS
from kubectl_secaudit.model.phrases import all_of, count, first_of
from kubectl_secaudit.report.rows import change_of
from kubectl_secaudit.report.text import grouped
from kubectl_secaudit.report.values import powers_of, value_text

# A source may give each workload a name, a port or a path of its own, so even these lists end.
_MOST_CONTAINERS = 12
_MOST_OF_ONE_POWER = 8
_COUNTED_KINDS = ("volume", "mount", "label", "annotation")
_VERBS = {"added": "sets", "changed": "replaces", "removed": "removes", "moved": "reorders"}


class Effects:
    """What was done, with the number of workloads to which each thing was done."""

    def __init__(self) -> None:
        self.workloads = 0
        # By a container's name: the workloads that have it, and those in which it has each power.
        self._containers: Counter[str] = Counter()
        self._container_powers: dict[str, Counter[str]] = defaultdict(Counter)
        self._other_powers: Counter[str] = Counter()
        self._variables: Counter[str] = Counter()
        # By a kind of addition: how many workloads get each number of them, and their names.
        self._amounts: dict[str, Counter[int]] = defaultdict(Counter)
        self._names: dict[str, set[str]] = defaultdict(set)
        # By a verb: the fields that it is done to.
        self._fields: dict[str, Counter[str]] = defaultdict(Counter)
        # By a request or limit: each value that was written, with the lower one that replaced it.
        self._lowered: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        self._policies: Counter[str] = Counter()

    @property
    def is_notable(self) -> bool:
        """Whether it holds something that must always be named."""
        return bool(self._containers or self._other_powers or self._lowered)

    def add_workload(self, findings: Iterable[Finding]) -> None:
        """Count one workload's findings from this source."""
        self.workloads += 1
        additions: list[Addition] = []
        for finding in findings:
            change = change_of(finding)
            if change is None:
                self._policies[finding.check.id] += 1
            elif change.op == "added" and finding.additions:
                additions += finding.additions
            else:
                self._add_change(finding, change)
        self._add_additions(additions)

    def _add_change(self, finding: Finding, change: ChangeDetail) -> None:
        path = finding.path or ()
        if finding.change_check is ChangeCheck.RESOURCES_LOWERED:
            values = value_text(change.before, path), value_text(change.after, path)
            self._lowered[_field_name(path)][values] += 1
        elif finding.change_check is ChangeCheck.RESOURCES_RAISED:
            self._fields["raises"][_field_name(path)] += 1
        else:
            self._fields[_VERBS[change.op]][_field_name(path)] += 1

    def _add_additions(self, additions: list[Addition]) -> None:
        names: dict[str, set[str]] = defaultdict(set)
        powers: dict[str, int] = {}
        for each in additions:
            if each.kind in ("container", "init container"):
                self._containers[each.name] += 1
                self._container_powers[each.name].update(powers_of(each))
                continue
            if each.privileges or each.host_paths:
                powers.update(dict.fromkeys(powers_of(each), 1))
            if each.kind == "variable":
                self._variables[each.name] += 1
            elif each.kind in _COUNTED_KINDS:
                names[each.kind].add(each.name)
            else:
                self._fields["sets"][_field_name(each.path)] += 1
        self._other_powers.update(powers)
        for kind, of_kind in names.items():
            self._amounts[kind][len(of_kind)] += 1
            self._names[kind] |= of_kind

    def phrase(self, most: int = 3) -> str:
        """`most` limits the names of variables, fields and policies. With 0 they are counted."""
        clauses = []
        if added := [*self._container_words(), *self._other_addition_words(most)]:
            clauses.append(f"adds {', '.join(added)}")
        if self._other_powers:
            clauses.append(f"gives the pod {self._power_words(self._other_powers)}")
        if self._lowered:
            clauses.append(f"lowers {', '.join(self._lowered_words())}")
        if most:
            clauses += (f"{verb} {_commonest(at, most)}" for verb, at in self._fields.items())
        elif fields := {name for names in self._fields.values() for name in names}:
            clauses.append(f"changes {count(len(fields), 'field')}")
        if self._policies:
            policies = count(len(self._policies), "policy", "policies")
            named = _commonest(self._policies, most) if most else policies
            clauses.append(f"makes pods violate {named}")
        return "; ".join(clauses)

    def _container_words(self) -> Iterator[str]:
        if not self._containers:
            return
        by_use = [name for name, _ in self._containers.most_common()]
        names = sorted(by_use, key=lambda name: not self._container_powers[name])
        named, rest = names[:_MOST_CONTAINERS], names[_MOST_CONTAINERS:]
        words = [self._with_powers(name, self._container_powers[name]) for name in named]
        if rest:
            powers: Counter[str] = Counter()
            for name in rest:
                powers.update(self._container_powers[name])
            words.append(self._with_powers(f"{len(rest)} more", powers))
        yield f"{'containers' if len(words) > 1 else 'container'} {all_of(words)}"

    def _with_powers(self, name: str, powers: Counter[str]) -> str:
        return f"{name} ({self._power_words(powers)})" if powers else name

    def _power_words(self, powers: Counter[str]) -> str:
        """Such as `NET_ADMIN, NET_RAW; hostPort:4143 in 2 workloads`."""
        kinds = grouped(powers.most_common(), lambda pair: pair[0].partition(":")[0])
        named = [pair for kind in kinds for pair in kind[:_MOST_OF_ONE_POWER]]
        parts = []
        for alike in grouped(named, lambda pair: pair[1]):
            workloads = alike[0][1]
            names = [name for name, _ in alike]
            if workloads < self.workloads:
                parts.append(f"{all_of(names)} in {count(workloads, 'workload')}")
            else:
                parts.append(", ".join(names))
        if more := len(powers) - len(named):
            parts.append(count(more, "more host path or port", "more host paths or ports"))
        return "; ".join(parts)

    def _other_addition_words(self, most: int) -> Iterator[str]:
        if self._variables and most:
            yield f"env {_commonest(self._variables, 1)}"
        elif self._variables:
            yield count(len(self._variables), "variable")
        for kind in _COUNTED_KINDS:
            if most and kind in ("label", "annotation") and len(self._names.get(kind, ())) == 1:
                yield f"{kind} {min(self._names[kind])}"
            elif amounts := self._amounts.get(kind):
                yield f"{'up to ' if len(amounts) > 1 else ''}{count(max(amounts), kind)}"

    def _lowered_words(self) -> Iterator[str]:
        for name, values in sorted(self._lowered.items()):
            before, after = values.most_common(1)[0][0]
            amounts = f"from {before} to {after}"
            yield f"{name} {amounts}" if len(values) == 1 else f"{name} (such as {amounts})"


def _commonest(uses: Mapping[str, int], most: int) -> str:
    return first_of(sorted(uses, key=lambda name: (-uses[name], name)), most)


def _field_name(path: Path) -> str:
    """A name that is the same in every workload, such as `image` or `limits.memory`."""
    in_container = len(path) > 3 and path[1] in CONTAINER_LISTS
    steps = path[3:] if in_container else path[1:] or path
    if len(steps) < 2:
        return "".join(steps)
    field, inner = steps[:2]
    if field == "resources":
        return ".".join(steps[1:3])
    if field == "securityContext":
        return inner
    if field in ("labels", "annotations"):
        return f"{field.removesuffix('s')} {inner}"
    is_one_variable = field == "env" and isinstance(inner, Item) and len(steps) > 2
    return f"env {inner}" if is_one_variable else field
