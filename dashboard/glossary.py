"""Plain words for finding codes and for the Kubernetes terms in messages."""

import re

FINDING_TITLES = {
    "single-zone": "Every pod is in one zone",
    "no-spread": "Nothing spreads it across zones",
    "no-host-spread": "Pods may share a node",
    "skew-exceeded": "More uneven than its rule allows",
    "selector-mismatch": "Its rule counts none of its pods",
    "selector-shared": "Its rule counts other pods too",
    "topology-key-missing": "Its rule names a label that no node has",
    "dead-domain": "Its rule counts a place that takes no pods",
    "min-domains-unreachable": "Its rule asks for more zones than there are",
    "restart-pending": "A restarted pod would find no node",
    "rollout-skew": "A rollout can leave it uneven",
    "rollout-deadlock": "A rollout would hang",
    "volume-pinned": "Its volumes tie pods to their zones",
    "volume-binding-immediate": "Its volumes pick a zone before the pod does",
    "budget-blocks": "Its disruption budget forbids every move",
    "budget-overlap": "Overlapping budgets forbid every move",
    "unsupported-field": "This Kubernetes version ignores part of its rule",
    "policy-drift": "It is not placed as its policy says",
    "foreign-mark": "It waits for another installation of Zonewise",
    "objective-missed": "It would not withstand the loss of a zone",
    "recovery-blocked": "Its rules keep lost pods from coming back",
    "template-single-zone": "Its next restart leaves it in too few zones",
    "autoscaler-floor": "Its autoscaler may leave too few pods",
    "dependency-fragile": "Others would fail with it",
    "traffic-overload": "Routing by zone overloads a pod",
    "traffic-hints-off": "Kubernetes drops its routing by zone",
}

# The regressions that are no finding.
GATE_TITLES = {
    "strands-pods": "Pods would stay Pending",
    "rollout-unknown": "Whether its pods would run is unknown",
    "objective-unknown": "Whether it meets its objective would be unknown",
    "objective-weakened": "Its objective asks for less",
    "objective-removed": "Its objective is removed",
    "harms-others": "It harms other workloads",
}

# The causes for which an objective fails.
CAUSE_TITLES = {
    "already-down": "already down",
    "too-few-left": "too few left",
    "waits-for-zone": "waits for the zone",
    "blocked-by-rule": "blocked by its rules",
    "no-room": "no room",
    "too-slow": "too slow",
    "dependency": "a dependency fails",
}

# Each term with the pattern that finds it in a message.
_TERMS = (
    ("maxSkew", r"maxSkew", "the largest difference in pods that a rule allows between zones"),
    ("minDomains", r"minDomains", "the fewest zones that a rule expects"),
    ("matchLabelKeys", r"matchLabelKeys", "labels by which a rule counts each version's pods apart"),
    ("maxUnavailable", r"maxUnavailable", "how many pods may be down at once"),
    ("minAvailable", r"minAvailable", "how many pods must stay up"),
    ("maxSurge", r"maxSurge", "how many extra pods a rollout may start"),
    ("Pending", r"Pending", "waiting for a node"),
    ("anti-affinity", r"anti-affinity", "a rule that keeps pods apart"),
    ("affinity", r"(?<!anti-)affinity", "a rule that limits where a pod may run"),
    ("selector", r"selector", "the labels by which pods or nodes are picked"),
    ("taint", r"[Tt]aint", "a mark on a node that keeps pods off it"),
    ("cordoned", r"cordon", "closed to new pods"),
    ("evict", r"[Ee]vict", "stop a pod gracefully, so that it is started elsewhere"),
    ("disruption budget", r"[Bb]udget", "a limit on how many pods may be evicted at once"),
    ("WaitForFirstConsumer", r"WaitForFirstConsumer", "makes a volume only once its pod has a node"),
    ("claim", r"\bclaims?\b", "a pod's request for a volume"),
)


def terms_in(text: str) -> list[tuple[str, str]]:
    return [(term, meaning) for term, pattern, meaning in _TERMS if re.search(pattern, text)]
