import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.engine.cluster import labels
from placement.engine.cluster.rules import PREFERRED, REQUIRED
from placement.engine.constraints import fields, line, present
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import PRESETS, PolicyError
from placement.sandbox import manifests as m
from tests.support.snapshots import deployment, edited, nodes, state_of, stateful_set, workload_in

RULES = "topologySpreadConstraints"
IN_AB = {"key": labels.ZONE, "operator": "In", "values": ["a", "b"]}


def web(**more):
    return state_of(*nodes(), *deployment("a1 a2 b1", **more))


def node_terms(placement):
    return [term["matchExpressions"] for term in placement["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]]


def line_after(state, constraints):
    workload = fields.with_placement(workload_in(state), edited(state, constraints))
    return line.format_line(present.policy_of(state, workload, workload.template)).removesuffix(" max-unavailable=25%")


@pytest.mark.parametrize(
    ("before", "constraints", "after"),
    [
        ({}, "zones=a,b", "zones=a,b spread=hard max-skew=1 hosts=soft host-skew=1"),
        ({}, "prefer-zones=a", "zones=all prefer-zones=a spread=soft max-skew=1 hosts=soft host-skew=1"),
        ({}, "zones=a spread=off", "zones=a spread=off hosts=off"),
        ({}, "min-domains=3 hosts=off", "zones=all spread=hard max-skew=1 min-domains=3 hosts=off"),
        ({}, "hosts=hard host-skew=2", "zones=all spread=off hosts=hard host-skew=2"),
        ({}, "topology-key=kubernetes.io/hostname", "zones=all spread=off hosts=hard host-skew=1"),
        ({}, "spread=soft hosts=anti-affinity", "zones=all spread=soft max-skew=1 hosts=anti-affinity"),
        ({}, "topology-key=rack", "zones=all spread=hard max-skew=1 topology-key=rack hosts=soft host-skew=1"),
        ({"rules": [m.spread("web", max_skew=3)]}, "zones=b,c", "zones=b,c spread=hard max-skew=3 hosts=off"),
        ({"rules": [m.spread("web", minDomains=3)]}, "spread=soft", "zones=all spread=soft max-skew=1 hosts=off"),
        (
            {"rules": [m.spread("web", "zone")]},
            f"topology-key={labels.ZONE}",
            "zones=all spread=hard max-skew=1 hosts=off",
        ),
        (
            {"rules": [m.spread("web", labels.HOSTNAME, max_skew=4)]},
            "spread=soft",
            "zones=all spread=soft max-skew=1 hosts=hard host-skew=4",
        ),
        ({"affinity": m.apart("web", labels.HOSTNAME)}, "spread=hard", "zones=all spread=hard max-skew=1"),
        ({"affinity": m.in_zones("a")}, "zones=all spread=off", "zones=all spread=off hosts=off"),
    ],
)
def test_an_omitted_key_keeps_its_value_and_defaults_apply_only_to_a_new_rule(before, constraints, after):
    assert line_after(web(**before), constraints) == after


def test_a_written_rule_counts_own_pods_of_one_revision_on_usable_nodes():
    assert edited(web(rules=[m.spread("other")]), "spread=hard")[RULES] == [m.sound_spread("web")]
    stateful = state_of(*nodes(), *stateful_set("a1 b1"))
    assert edited(stateful, "spread=hard hosts=off")[RULES] == [m.spread("web", nodeTaintsPolicy="Honor")]


def test_a_zone_limit_replaces_limits_on_either_label_and_a_term_that_was_only_the_limit_lifts_whole():
    pool = {"key": "pool", "operator": "In", "values": ["db"]}
    old = {"key": labels.LEGACY_ZONE, "operator": "NotIn", "values": ["a"]}
    terms = [{"matchExpressions": [old, pool]}, {"matchExpressions": [old]}]
    state = web(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    assert node_terms(edited(state, "zones=b,a")) == [[pool, IN_AB], [IN_AB]]
    assert "affinity" not in edited(state, "zones=all")


def test_an_edit_that_restarts_nothing_leaves_even_empty_sections_as_they_are():
    state = web(affinity={}, nodeSelector={}, rules=[m.spread("web")])
    before, after = workload_in(state).placement, edited(state, "scale-down=even")
    assert fields.merge_patch("Deployment", before, after) == {"metadata": {"annotations": {labels.SCALE_DOWN: "even"}}}


def test_removing_zone_anti_affinity_keeps_terms_about_other_pods():
    own, other = (m.apart(app)["podAntiAffinity"][REQUIRED][0] for app in ("web", "db"))
    state = web(
        affinity={"podAntiAffinity": {REQUIRED: [own, other], PREFERRED: [{"weight": 5, "podAffinityTerm": own}]}}
    )
    assert edited(state, "zone-anti-affinity=remove")["affinity"] == {"podAntiAffinity": {REQUIRED: [other]}}


def test_an_anti_pod_topology_key_alone_repels_the_workloads_own_pods():
    placement = edited(web(), "tags=anti-pod.topology-key=kubernetes.io/hostname")
    assert placement["affinity"] == m.apart("web", labels.HOSTNAME)


@pytest.mark.parametrize(
    ("more", "constraints", "cause"),
    [
        ({}, "spread=soft min-domains=2", "only with spread=hard"),
        ({}, "spread=off max-skew=2", "leaves no rule"),
        ({}, "hosts=off host-skew=2", "only with hosts=soft"),
        ({"spec": {"strategy": {"type": "Recreate"}}}, "max-unavailable=1", "uses Recreate"),
    ],
)
def test_refuses_what_cannot_be_written(more, constraints, cause):
    with pytest.raises(PolicyError, match=cause):
        edited(web(**more), constraints)


STARTS = [
    {},
    {"nodeSelector": {labels.ZONE: "b", "pool": "db"}},
    {"affinity": m.apart("web") | m.in_zones("c")},
    {"rules": [m.spread("web"), m.spread("web", hard=False, max_skew=2), m.spread("web", "rack")]},
]
WORDS = ["zones=a,b", "prefer-zones=c", "spread=soft", "max-skew=2", "topology-key=rack", "hosts=anti-affinity",
         "zone-anti-affinity=remove", "max-unavailable=1", "scale-down=even", "tags=pool=db,pod.app=cache"]  # fmt: skip
LINES = st.lists(st.sampled_from(WORDS), unique=True).map(" ".join) | st.sampled_from(
    [line.format_line(each.policy) for each in PRESETS]
)


def merged(document, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(document or {}) | {key: merged((document or {}).get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}


@given(st.sampled_from(STARTS), LINES)
def test_a_second_application_changes_nothing_and_the_patch_runs_both_ways(start, constraints):
    state = web(**start)
    before, after = workload_in(state).placement, edited(state, constraints)
    assert edit(state, fields.with_placement(workload_in(state), after), line.parse(constraints)).placement == after
    for source, target in ((before, after), (after, before)):
        patched = merged(fields.as_manifest("Deployment", source), fields.merge_patch("Deployment", source, target))
        assert patched["spec"].get("template", {}).get("spec", {}) == {
            name: target[name] for name in fields.TEMPLATE_FIELDS if name in target
        }
