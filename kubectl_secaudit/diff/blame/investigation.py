"""Weighs the evidence on one submission, and names a source only where it is proven."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.chain import Mutator, Mutators
from kubectl_secaudit.admission.cluster_view import ClusterFacts
from kubectl_secaudit.admission.options import ReplayMode
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.diff.blame import attribution
from kubectl_secaudit.diff.blame.audit_log import AuditLog, failed_open_notes, logged_trail
from kubectl_secaudit.diff.blame.calls import Caller, NotAsked
from kubectl_secaudit.diff.blame.gates import Gates
from kubectl_secaudit.diff.blame.optional import possible_plugins
from kubectl_secaudit.diff.blame.replay import replay
from kubectl_secaudit.diff.blame.trail import Trail
from kubectl_secaudit.diff.compare import Difference
from kubectl_secaudit.model.objects import Json, labels_of
from kubectl_secaudit.model.results import Evidence, Source, SourceType

API_SERVER = "kube-apiserver"


@dataclass(frozen=True, slots=True)
class Tools:
    """What every investigation of a run shares."""

    facts: ClusterFacts
    mutators: Mutators
    gates: Gates
    replay: ReplayMode
    log: AuditLog | None = None


class Investigation:
    """Nothing is replayed until a difference needs it."""

    def __init__(self, tools: Tools, submission: Submission) -> None:
        attempt = submission.attempt
        self.submission = submission
        self.caller = Caller(tools.facts, attempt, tools.replay)
        self._tools = tools
        self._chain = tools.mutators.chain(attempt.resource, attempt.namespace)
        self._logged = tools.log.annotations(attempt.audit_id) if tools.log else None
        self._trails: list[Trail] = []

    def trails(self) -> Iterator[Trail]:
        """The audit log's account, then the replay's, each made when it is first reached."""
        if self._logged is not None:
            if not self._trails:
                logged = logged_trail(self.submission, self._chain, self.caller, self._logged)
                self._trails.append(logged)
            yield self._trails[0]
            if not self._trails[0].unheard:
                return
        if self._tools.replay != "off" and self._chain.mutators:
            if all(trail.evidence != "replay" for trail in self._trails):
                self._trails.append(replay(self.submission, self._chain, self.caller))
            yield self._trails[-1]

    def notes(self) -> list[str]:
        if self._logged is not None:
            return failed_open_notes(self._logged) + (self._trails[0].notes if self._trails else [])
        return [note for trail in self._trails for note in trail.notes]

    def unseen_fail_open(self) -> list[str]:
        """Webhooks that may have been down, with no sign in the reply and nothing else to tell."""
        if self._trails or self._logged is not None:
            return []
        labels = labels_of(self.submission.first_seen)
        return [
            mutator.name
            for mutator in self._chain.mutators
            if mutator.type == "webhook"
            and mutator.spec.get("failurePolicy") == "Ignore"
            and mutator.selects_object(labels)
        ]

    def best_trail(self) -> Trail | None:
        """The first trail with no gaps, or else the one that saw the most."""
        whole = next((trail for trail in self.trails() if not trail.unheard), None)
        return whole or self.longest_trail()

    def is_untouched(self) -> bool:
        """Whether it is certain that no mutator changed the object."""
        trail = self.best_trail()
        return self.is_fully_heard() and not (trail and trail.steps)

    def is_fully_heard(self) -> bool:
        """Whether it is known what every mutator did."""
        trail = self.best_trail()
        return self._knows_all(trail) and not (trail.unheard if trail else self.suspects())

    def _knows_all(self, trail: Trail | None) -> bool:
        """Whether every mutator is known. The audit log names the webhooks by itself."""
        is_logged = trail is not None and trail.evidence == "audit-log"
        return self._chain.knows_policies and (self._chain.knows_webhooks or is_logged)

    def longest_trail(self) -> Trail | None:
        """Of the trails made so far, the one that saw the most."""
        return max(self._trails, key=lambda trail: len(trail.steps), default=None)

    def sources(self, difference: Difference, pod: Json) -> list[tuple[Difference, Source]]:
        """Who made a difference in `pod`. One that several mutators built is split among them."""
        verdict = self._tools.gates.verdict(self.submission, difference)
        if verdict.gate:
            return [(difference, Source("feature-gate", verdict.gate, "server"))]
        for trail in self.trails():
            parts = attribution.by_author(trail, difference)
            proofs = [_proof(trail, author, pod) if author else None for _, author in parts]
            if any(proofs):
                return [
                    (part, proof or self._by_elimination(part, pod, verdict.doubt))
                    for (part, _), proof in zip(parts, proofs, strict=True)
                ]
        return [(difference, self._by_elimination(difference, pod, verdict.doubt))]

    def suspects(self) -> list[Mutator]:
        """Every mutator that selects the object as it went in or as it came out."""
        ends = [self.submission.first_seen, *filter(None, [self.submission.attempt.reply])]
        labels = [labels_of(obj) for obj in ends]
        return [
            mutator
            for mutator in self._chain.mutators
            if mutator.selects_object(*labels) and any(self._may_run(mutator, obj) for obj in ends)
        ]

    def _may_run(self, mutator: Mutator, obj: Json) -> bool:
        try:
            return self.caller.conditions_hold(mutator, obj)
        except NotAsked:
            return True

    def _by_elimination(self, difference: Difference, pod: Json, gate_doubt: str | None) -> Source:
        plugins = possible_plugins(self._tools.facts, self.submission, pod, difference)
        trail = self._trails[0] if self._trails else None
        everyone = list(dict.fromkeys([*self.suspects(), *(trail.reached if trail else ())]))
        left, reasons = self._not_cleared(difference, everyone)
        is_exact = trail is not None and trail.evidence == "audit-log"
        knows_all = self._knows_all(trail)
        if not knows_all:
            reasons.append(
                "Naming it needs the right to list mutatingwebhookconfigurations, "
                "and mutatingadmissionpolicies where they are served."
            )
        elif not left and plugins:
            sole = plugins[0] if len(plugins) == 1 else None
            return Source("builtin", sole, "elimination", () if sole else plugins)
        elif not plugins and not gate_doubt and _is_one(left):
            if is_exact and left[0].type == "webhook":
                return proven(left[0], "audit-log")
            if is_exact or _is_one(everyone):
                return proven(left[0], "elimination")
        if plugins:
            reasons.append(f"The API server's own {' or '.join(plugins)} plugin can do this too.")
        server_may = bool(plugins or gate_doubt or (knows_all and not left))
        if not left and everyone and not is_exact:
            left = everyone
            reasons.append("No webhook repeated it in the replay.")
        return unproven(
            left, server_may=server_may, reasons=[*reasons, *filter(None, [gate_doubt])]
        )

    def _not_cleared(
        self, difference: Difference, everyone: list[Mutator]
    ) -> tuple[list[Mutator], list[str]]:
        """The mutators that the trails do not rule out, and why not."""
        if not self._trails:
            advice = "Replay or --audit-log would tell; replay is off."
            return everyone, [advice] if everyone else []
        trail = self._trails[0]
        touching = attribution.touching(trail, difference)
        reasons = [
            *trail.unheard.values(),
            *(f"{m} changes this too, but not to the same end each time." for m in touching),
        ]
        left = {*touching, *trail.unheard}
        if trail.unheard and trail.evidence == "replay":
            # One that we did not hear may have relabelled the pod for those that we skipped.
            left.update(mutator for mutator in everyone if mutator not in trail.reached)
        return [mutator for mutator in everyone if mutator in left], reasons


def _is_one(mutators: Sequence[Mutator]) -> bool:
    """One policy may have several bindings, but two webhooks of one name are still two."""
    return len({(m.name, m.parent if m.type == "webhook" else None) for m in mutators}) == 1


def _proof(trail: Trail, author: Mutator, pod: Json) -> Source | None:
    if trail.evidence == "audit-log" and author.type == "webhook":
        return proven(author, "audit-log")
    earlier = [m for m in trail.reached[: trail.reached.index(author)] if m in trail.unheard]
    if earlier and not author.selects_object(labels_of(pod)):
        return None  # One that we did not hear may have turned the pod away from it.
    caveats = tuple(f"{m} runs earlier and may do the same; it was not heard." for m in earlier)
    return replace(proven(author, "replay"), reasons=caveats)


def proven(mutator: Mutator, evidence: Evidence) -> Source:
    return Source(mutator.type, mutator.name, evidence, parent=mutator.parent)


def unproven(suspects: Sequence[Mutator], *, server_may: bool, reasons: Sequence[str]) -> Source:
    types = {mutator.type for mutator in suspects}
    source_type: SourceType = types.pop() if len(types) == 1 and not server_may else "unknown"
    names = sorted({mutator.name for mutator in suspects})
    candidates = (*names, API_SERVER) if server_may else tuple(names)
    return Source(source_type, candidates=candidates, reasons=tuple(dict.fromkeys(reasons)))
