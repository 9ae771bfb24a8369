"""`audit`: runs the caller's packs and each namespace's groups on the admitted pods."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.options import Listener
from kubectl_secaudit.audit.config import Config
from kubectl_secaudit.audit.context import AuditOptions, Context, PackChoice
from kubectl_secaudit.audit.groups import Listing, read_groups
from kubectl_secaudit.audit.library import BUILT_IN, Library
from kubectl_secaudit.audit.observe import observe
from kubectl_secaudit.audit.passthrough import one_stream
from kubectl_secaudit.audit.plan import PlannedPack, UnusablePack, plan
from kubectl_secaudit.audit.tally import Tally
from kubectl_secaudit.kube.cluster import configured_namespace, connect
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.model.details import PolicyInfo
from kubectl_secaudit.model.report import Report
from kubectl_secaudit.workloads.targets import load_targets
from kubectl_secaudit.workloads.workload import Targets

# Stands for the groups that a namespace may have, when they cannot be read.
_UNKNOWN_GROUPS = ("*",)


def run_audit(
    options: AuditOptions, listener: Listener, keep_input: Callable[[bytes], None] | None = None
) -> Report:
    """For --passthrough, `keep_input` is given the input as one stream, before the audit."""
    cluster = None if options.offline else connect(options.connection)
    namespace = options.default_namespace or (
        cluster.namespace if cluster else configured_namespace(options.connection)
    )
    targets = load_targets(
        options.targets,
        cluster,
        default_namespace=namespace,
        warn=listener.warn,
        running_pods=True,
        keep_owned=keep_input is not None,
    )
    if keep_input:
        keep_input(one_stream(targets.raw_input))
    view = ClusterView(cluster, targets.others)
    groups: dict[str, Listing] = {}
    if cluster:
        # With no connection, fail once here and not again for every object.
        cluster.version()
        groups = read_groups(view, _namespaces(targets))
    with Library(view, options.policy_timeout, listener.warn) as library:
        planned = plan(library, options.packs, groups, offline=view.is_offline)
        return _audit(Context(view, targets, options, listener), planned, groups)


def _audit(context: Context, planned: list[PlannedPack], groups: Mapping[str, Listing]) -> Report:
    everything = observe(context, groups)
    by_namespace = defaultdict(list)
    for audited in everything:
        by_namespace[audited.subject.namespace].append(audited)
    tally = Tally(context, _group_names(groups))
    for each in planned:
        scope = each.scope
        if scope.namespace is None:
            in_scope = [one for one in everything if one.subject.namespace not in scope.excluded]
        else:
            in_scope = by_namespace[scope.namespace]
        if isinstance(each, UnusablePack):
            tally.add_unusable(each, in_scope)
        elif in_scope:
            results = each.pack.judge(in_scope, each.settings, context) if each.settings else ()
            tally.add(each, results, in_scope)
    return tally.report(everything)


def list_policies(options: AuditOptions, listener: Listener) -> list[PolicyInfo]:
    """The chosen packs' policies at their configured levels; with none, all the built-in ones."""
    policies = []
    with Library(ClusterView(None), options.policy_timeout, listener.warn) as library:
        for choice in options.packs or [PackChoice(name) for name in BUILT_IN]:
            pack = library.named_by_caller(choice.reference)
            # The list is how a user learns which parameters a pack requires.
            settings = pack.configure(choice.config or Config(), check=choice.config is not None)
            policies += pack.describe(settings)
    return policies


def _namespaces(targets: Targets) -> list[str]:
    named = {each.subject.namespace for each in targets.workloads}
    named |= {each.subject.namespace for each in targets.others}
    return sorted(named.union(targets.namespaces or ()) - {""})


def _group_names(groups: Mapping[str, Listing]) -> dict[str, tuple[str, ...]]:
    return {
        namespace: _UNKNOWN_GROUPS
        if isinstance(listing, ClusterError)
        else tuple(group.name for group in listing)
        for namespace, listing in groups.items()
    }
