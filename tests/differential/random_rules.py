"""Random selectors, affinities and spread rules, over few enough labels that they often collide."""

from placement.engine.cluster import labels
from placement.engine.cluster.rules import PREFERRED, REQUIRED

NAMESPACES = {"red": {"team": "x"}, "green": {"team": "x", "stage": "live"}, "blue": {"team": "y"}}
POD_LABELS = {"app": ["web", "db", "cache", "queue"], "tier": ["front", "back"], "revision": ["1", "2"]}
NODE_LABELS = {
    labels.ZONE: ["a", "b", "c"],
    "rack": ["r1", "r2", "r3", "r4"],
    "disk": ["ssd", "hdd"],
    "generation": ["1", "2", "3", "10", "new"],
}
_TOPOLOGY_KEYS = [labels.ZONE] * 8 + [labels.HOSTNAME] * 6 + ["rack"] * 5 + ["absent"]


def some(random, choices, most=2):
    return random.sample(list(choices), random.randint(1, min(most, len(choices))))


def sometimes(random, **fields):
    """Each field is given as (probability, value)."""
    return {name: value for name, (chance, value) in fields.items() if random.random() < chance}


def _expression(random, vocabulary, keys=None):
    key = random.choice(keys or list(vocabulary))
    if key == "generation" and random.random() < 0.8:
        return {"key": key, "operator": random.choice(["Gt", "Lt"]), "values": [random.choice("23")]}
    operator = random.choice(["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
    values = {"values": some(random, vocabulary[key])} if operator.endswith("In") else {}
    return {"key": key, "operator": operator, **values}


def node_term(random, nodes):
    if random.random() < 0.04:
        return {}
    by_name = {"key": "metadata.name", "operator": random.choice(["In", "NotIn"]), "values": [random.choice(nodes)]}
    expressions = [_expression(random, NODE_LABELS) for _ in range(random.choice([1, 1, 2]))]
    return sometimes(random, matchExpressions=(0.85, expressions), matchFields=(0.2, [by_name])) or {
        "matchFields": [by_name]
    }


def node_terms(random, nodes):
    return {"nodeSelectorTerms": [node_term(random, nodes) for _ in range(random.choice([1, 2, 2]))]}


def _selecting(random, app):
    """A selector, with label keys to merge into it where the API server accepts them."""
    draw = random.random()
    if draw < 0.04:
        return {}
    if draw < 0.08:
        selector = {}
    elif draw < 0.25:
        selector = {"matchExpressions": [_expression(random, POD_LABELS, ["app", "tier"])]}
    else:
        selector = {"matchLabels": {"app": app if draw < 0.75 else random.choice(POD_LABELS["app"])}}
    return {"labelSelector": selector, **sometimes(random, matchLabelKeys=(0.25, ["revision"]))}


def _pod_term(random, app, keys):
    by_team = {"matchLabels": {"team": random.choice("xy")}}
    live = {"matchExpressions": [{"key": "stage", "operator": random.choice(["Exists", "DoesNotExist"])}]}
    term = {"topologyKey": random.choice(keys), **_selecting(random, app)}
    if "matchLabelKeys" in term and random.random() < 0.5:
        term["mismatchLabelKeys"] = term.pop("matchLabelKeys")
    return term | sometimes(
        random,
        namespaces=(0.25, some(random, NAMESPACES)),
        namespaceSelector=(0.25, random.choice([{}, by_team, by_team, live])),
    )


def affinity(random, app, nodes, rate):
    def weighted(field, value):
        return {"weight": random.randint(1, 100), field: value}

    def section(required_chance, required, preferred):
        return sometimes(random, **{REQUIRED: (required_chance * rate, required), PREFERRED: (0.15 * rate, preferred)})

    def pod_section(required_chance, keys):
        required = [_pod_term(random, app, keys) for _ in range(random.choice([1, 1, 2]))]
        preferred = [weighted("podAffinityTerm", _pod_term(random, app, keys)) for _ in range(random.randint(1, 2))]
        return section(required_chance, required, preferred)

    preferences = [weighted("preference", node_term(random, nodes)) for _ in range(random.randint(1, 2))]
    return {
        "nodeAffinity": section(0.3, node_terms(random, nodes), preferences),
        "podAffinity": pod_section(0.15, _TOPOLOGY_KEYS),
        # A few pods that repel by zone would close the whole cluster, and hide every other filter.
        "podAntiAffinity": pod_section(0.15, _TOPOLOGY_KEYS + [labels.HOSTNAME] * 15),
    }


def spread_rules(random, app, how_many):
    rules = {}
    for _ in range(random.choice(how_many)):
        key, hard = random.choice(_TOPOLOGY_KEYS), random.random() < 0.6
        rules[key, hard] = {
            "topologyKey": key,
            "maxSkew": random.choice([1, 1, 1, 2, 3]),
            "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
            **_selecting(random, app),
            **sometimes(
                random,
                minDomains=(0.3 * hard, random.randint(2, 6)),
                nodeAffinityPolicy=(0.5, random.choice(["Honor", "Ignore", "Ignore"])),
                nodeTaintsPolicy=(0.5, random.choice(["Honor", "Honor", "Ignore"])),
            ),
        }
    return list(rules.values())
