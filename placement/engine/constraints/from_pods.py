"""Gives a template to a workload whose operator creates the pods itself, by working back from one of those pods."""

from collections import Counter
from operator import attrgetter

from msgspec.structs import replace

from placement.engine.cluster import admission, labels, replicas
from placement.engine.cluster.objects import Strategy, Workload
from placement.engine.cluster.rules import PREFERRED, REQUIRED, Document, PodTerm, Rules, Spread
from placement.engine.cluster.selectors import Requirement, Selector
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import affinity_edits, fields, operators

_BY_ITS_OPERATOR = Strategy(type="its operator's own updates", max_surge=0, max_unavailable=1)


def with_template(snapshot: Snapshot, workload: Workload) -> Workload:
    """Returns the workload with its newest pod as its template, if a known operator creates its pods.

    The result can be edited and simulated, but never patched. Any other workload is returned as it is.
    """
    if workload.editable or workload.kind not in operators.POD_CREATING_KINDS:
        return workload
    # The pods of an operator's Jobs have the same top owner, and other rules.
    own_pods = [
        pod for pod in snapshot.pods_of(workload.key) if pod.controller and pod.controller.kind == workload.kind
    ]
    newest = max(own_pods, key=attrgetter("created"), default=None)
    if newest is None or newest.controller is None:
        return workload
    entries = operators.entries_for(newest.controller, newest.labels)
    keys = entries[0].selects_by if entries else ()
    selector = {key: newest.labels[key] for key in keys if key in newest.labels}
    if not selector:
        return workload
    rules = admission.as_written(newest.spec.rules)
    return replace(
        workload,
        owner=newest.controller,
        selector={"matchLabels": selector},
        template=replace(replicas.unbound(newest), claims=(), spec=replace(newest.spec, rules=rules)),
        placement=placement_of(rules),
        strategy=_BY_ITS_OPERATOR,
    )


def placement_of(rules: Rules) -> Document:
    """Writes rules as a pod spec's fields. It is the inverse of `rules.from_manifest`."""
    node_affinity: Document = {
        PREFERRED: [{"weight": weight, "preference": _node_term(term)} for weight, term in rules.preferred_nodes]
    }
    if rules.node_terms is not None:
        node_affinity[REQUIRED] = {"nodeSelectorTerms": [_node_term(term) for term in rules.node_terms]}
    affinity: Document = {"nodeAffinity": node_affinity}
    for term in rules.pod_terms:
        section = affinity.setdefault("podAntiAffinity" if term.anti else "podAffinity", {})
        if term.weight:
            section.setdefault(PREFERRED, []).append({"weight": term.weight, "podAffinityTerm": _pod_term(term)})
        else:
            section.setdefault(REQUIRED, []).append(_pod_term(term))
    placement = {
        fields.NODE_SELECTOR: {requirement.key: requirement.values[0] for requirement in rules.node_selector},
        fields.AFFINITY: affinity,
        fields.CONSTRAINTS: [_constraint(rule) for rule in rules.spread],
    }
    return affinity_edits.pruned(placement)


def _stated(document: Document) -> Document:
    """Leaves out what is absent. An empty selector stays, because it matches everything."""
    return {name: value for name, value in document.items() if value not in (None, [])}


def _expression(requirement: Requirement) -> Document:
    return _stated({"key": requirement.key, "operator": requirement.operator, "values": list(requirement.values)})


def _node_term(term: Selector) -> Document:
    on_labels = []
    on_name = []
    # Strimzi adds its rack requirement to each term, even to one that has it already.
    for requirement in dict.fromkeys(term):
        if requirement.key == labels.NODE_NAME:
            on_name.append(_expression(requirement) | {"key": "metadata.name"})
        else:
            on_labels.append(_expression(requirement))
    return _stated({"matchExpressions": on_labels, "matchFields": on_name})


def _label_selector(selector: Selector | None) -> Document | None:
    if selector is None:
        return None
    uses = Counter(requirement.key for requirement in selector)
    written: Document = {}
    for requirement in selector:
        if requirement.operator == "In" and len(requirement.values) == uses[requirement.key] == 1:
            written.setdefault("matchLabels", {})[requirement.key] = requirement.values[0]
        else:
            written.setdefault("matchExpressions", []).append(_expression(requirement))
    return written


def _pod_term(term: PodTerm) -> Document:
    return _stated(
        {
            "labelSelector": _label_selector(term.selector),
            "topologyKey": term.key,
            "namespaces": list(term.namespaces),
            "namespaceSelector": _label_selector(term.namespace_selector),
            "matchLabelKeys": list(term.match_label_keys),
            "mismatchLabelKeys": list(term.mismatch_label_keys),
        }
    )


def _constraint(rule: Spread) -> Document:
    return _stated(
        {
            "maxSkew": rule.max_skew,
            "topologyKey": rule.key,
            "whenUnsatisfiable": "DoNotSchedule" if rule.hard else "ScheduleAnyway",
            "labelSelector": _label_selector(rule.selector),
            "minDomains": rule.min_domains if rule.min_domains > 1 else None,
            "nodeAffinityPolicy": None if rule.honor_affinity else "Ignore",
            "nodeTaintsPolicy": "Honor" if rule.honor_taints else None,
            "matchLabelKeys": list(rule.match_label_keys),
        }
    )
