"""Which resource and which fields an operator's patch goes to."""

import pytest

from placement.engine.cluster import labels, rules
from placement.engine.constraints import from_pods, line, operator_patch, operators
from placement.engine.constraints.edit import edit
from placement.engine.constraints.operator_patch import Seen
from placement.sandbox import manifests as m
from tests.support import snapshots
from tests.support.operators import (
    ANY,
    CLOUDNATIVE_PG,
    ECK,
    KNATIVE,
    NUMBER,
    PLACEMENT,
    PROMETHEUS,
    RABBITMQ,
    RULE,
    RULES,
    STRIMZI,
    UNKNOWN,
    having,
    list_of,
)
from tests.support.snapshots import NS

UNREAD = Seen()


def operated(manifest):
    state = snapshots.state_of(*snapshots.nodes(), manifest)
    (workload,) = state.snapshot.workloads.values()
    return state, from_pods.with_template(state.snapshot, workload)


def patch_for(case, constraints, *seen, **more):
    state, workload = operated(case.manifest(NS, **more))
    targets = operators.targets(workload)
    candidates = list(zip(targets, seen or [UNREAD] * len(targets), strict=True))
    return operator_patch.build(workload, edit(state, workload, line.parse(constraints)).placement, candidates)


@pytest.mark.parametrize(
    ("case", "own", "kept"),
    [
        (PROMETHEUS, "operator.prometheus.io/shard", {}),
        (KNATIVE, "serving.knative.dev/revisionUID", {"serving.knative.dev/service": "main"}),
    ],
)
def test_a_rule_for_every_shard_or_revision_does_not_select_just_this_one(case, own, kept):
    spec = patch_for(case, "spread=hard").patch["spec"]
    rule = spec.get("template", {"spec": spec})["spec"][RULES][0]
    assert rule["labelSelector"]["matchLabels"] == {"app": case.workload_name, **kept}
    assert own in rule["matchLabelKeys"]


WITH_TEMPLATE = Seen(resource={"spec": {"template": {"pod": {}}, "kafka": {"template": {"pod": {}}}}})
WITHOUT = Seen(resource={"spec": {}})


@pytest.mark.parametrize(
    ("pool", "kafka", "holder", "warns"),
    [
        (WITH_TEMPLATE, WITH_TEMPLATE, "KafkaNodePool", False),
        (WITHOUT, WITH_TEMPLATE, "Kafka", False),
        (WITHOUT, WITHOUT, "KafkaNodePool", False),
        (Seen(resource={}), WITHOUT, "Kafka", False),
        (UNREAD, UNREAD, "KafkaNodePool", True),
    ],
)
def test_a_node_pool_never_silently_hides_the_template_that_it_inherits(pool, kafka, holder, warns):
    patch = patch_for(STRIMZI, "spread=hard", pool, kafka)
    assert (patch.kind, "copy its settings here first" in " ".join(patch.notes)) == (holder, warns)


def test_rules_that_the_operator_adds_are_turned_off_where_the_patch_replaces_them():
    patch = patch_for(CLOUDNATIVE_PG, "zone-anti-affinity=remove", affinity=m.apart("main-1")).patch
    assert patch["spec"]["affinity"] == {
        "additionalPodAntiAffinity": {rules.REQUIRED: None},
        "enablePodAntiAffinity": False,
    }
    annotations = patch_for(RABBITMQ, "spread=hard").manifest["metadata"]["annotations"]
    assert annotations == {"rabbitmq.com/disable-default-topology-spread-constraints": "true"}


def test_a_replaced_pin_is_removed_by_the_merge_patch():
    patch = patch_for(PROMETHEUS, "zones=a,b", nodeSelector={labels.ZONE: "c", "pool": "db"}).patch
    assert patch["spec"]["nodeSelector"] == {labels.ZONE: None, "pool": "db"}


def test_a_json_patch_holds_only_while_its_entry_stays_in_place():
    patch = patch_for(ECK, "spread=hard", Seen(resource=ECK.resource())).patch
    assert patch[0] == {"op": "test", "path": "/spec/nodeSets/1/name", "value": "hot"}


def test_what_the_resource_cannot_carry_is_named():
    older_rule = having(**{name: part for name, part in RULE["properties"].items() if name != "nodeTaintsPolicy"})
    schema = having(spec=having(**{RULES: list_of(older_rule)}))
    patch = patch_for(PROMETHEUS, "zones=a,b spread=hard max-unavailable=2", Seen(schema))
    assert sorted(patch.left_out) == ["maxUnavailable", "nodeTaintsPolicy", "spec.affinity"]
    assert "the preview may not hold" in " ".join(patch.notes)


@pytest.mark.parametrize(
    ("spec", "basis", "paths", "said"),
    [
        (UNKNOWN.schema, "guess", [f"spec.backend.{RULES}"], "below spec.proxy too"),
        (having(backup=having(**PLACEMENT), **PLACEMENT), "guess", [f"spec.{RULES}"], "This is a guess"),
        (having(podTemplate=ANY), "guess", [f"spec.podTemplate.spec.{RULES}"], "only the path is checked"),
        (having(size=NUMBER), "not-found", [], "has no field for this change"),
        (ANY, "not-found", [], "has no field for this change"),
        (None, "not-found", [], "could not be read"),
    ],
)
def test_another_operators_schema_is_searched(spec, basis, paths, said):
    patch = patch_for(UNKNOWN, "spread=hard", Seen(spec and having(spec=spec)))
    assert (patch.basis, patch.paths, bool(patch.command)) == (basis, paths, bool(paths))
    assert said in " ".join(patch.notes)


@pytest.mark.parametrize("owner", [{"apiVersion": "v1", "kind": "ConfigMap"}, {"name": "--all"}, {"kind": "a/b"}])
def test_an_owner_that_names_no_custom_resource_gets_no_patch(owner):
    manifest = UNKNOWN.manifest(NS)
    manifest["metadata"]["ownerReferences"][0] |= owner
    assert operators.targets(operated(manifest)[1]) == []


def test_a_pods_rules_are_written_back_as_they_were():
    placement = {
        "nodeSelector": {"pool": "db"},
        "affinity": m.in_zones("a", "b") | m.apart("web"),
        RULES: [m.sound_spread("web", minDomains=3), m.spread("web", labels.HOSTNAME, hard=False)],
    }
    assert from_pods.placement_of(rules.from_manifest(placement)) == placement


@pytest.mark.parametrize(
    ("affinity", "constraints", "has_a_way_out"), [({}, "min-domains=9", True), (m.apart("web"), "hosts=soft", False)]
)
def test_a_harmful_edit_gets_only_ways_out_that_the_resource_can_carry(affinity, constraints, has_a_way_out):
    placed = "a1 b1 c1" if affinity else "a1 a2 b1 c1"
    objects = snapshots.deployment(placed, affinity=affinity)
    objects[0]["metadata"]["ownerReferences"] = UNKNOWN.manifest(NS)["metadata"]["ownerReferences"]
    judgement = snapshots.judged(snapshots.state_of(*snapshots.nodes(), *objects), constraints)
    assert (len(judgement.refusals), bool(judgement.ways_out)) == (2, has_a_way_out)
