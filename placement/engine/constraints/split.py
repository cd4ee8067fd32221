"""Turns one StatefulSet's manifest into one for each zone, which together form a group."""

import re
from collections.abc import Sequence
from copy import deepcopy

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Document
from placement.engine.constraints import affinity_edits, fields
from placement.engine.constraints.policy import PolicyError

# A StatefulSet's name goes into a label value, with an 11-character hash behind it.
_LONGEST_NAME = 52


def per_zone(manifest: Document, zones: Sequence[str], zone_label: str) -> list[Document]:
    """Returns one StatefulSet for each zone, with the replicas shared out evenly.

    Labels are only added to, so Services and budgets still select every pod.
    """
    metadata = manifest["metadata"]
    total = manifest["spec"].get("replicas", 1)
    if not 2 <= len(zones) <= total:
        raise PolicyError(
            f"Splitting needs from 2 zones to as many as there are replicas ({total}); {len(zones)} are chosen.",
            "zones",
        )
    share, left_over = divmod(total, len(zones))
    parts = []
    for number, zone in enumerate(zones):
        name = f"{metadata['name']}-{re.sub('[^a-z0-9]+', '-', zone.lower())}"
        if len(name) > _LONGEST_NAME:
            raise PolicyError(
                f"The name {name} would be longer than the {_LONGEST_NAME} characters that a StatefulSet's may be."
            )
        spec = deepcopy(manifest["spec"])
        spec["replicas"] = share + 1 if number < left_over else share
        own = {labels.GROUP: metadata["name"], labels.POD_ZONE: zone}
        spec["selector"].setdefault("matchLabels", {}).update(own)
        spec["template"]["metadata"].setdefault("labels", {}).update(own)
        _pin(spec["template"]["spec"], zone, zone_label)
        for template in (spec["template"], *spec.get("volumeClaimTemplates", ())):
            template.pop("status", None)
            template["metadata"].pop("creationTimestamp", None)
        identity = {"name": name, "namespace": metadata["namespace"], "labels": metadata.get("labels", {}) | own}
        parts.append({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": identity, "spec": spec})
    return parts


def _pin(pod_spec: Document, zone: str, zone_label: str) -> None:
    placement = {name: pod_spec.pop(name) for name in fields.TEMPLATE_FIELDS if name in pod_spec}
    affinity_edits.limit_nodes(placement, labels.ZONE_KEYS, zone_label, (zone,))
    affinity_edits.prefer_zones(placement, zone_label, ())
    # Within one zone, rules across zones could only strand pods.
    affinity_edits.remove_anti_affinity(placement, lambda term: term.key in labels.ZONE_KEYS)
    rules = placement.get(fields.CONSTRAINTS, [])
    placement[fields.CONSTRAINTS] = [
        rule for rule in rules if rule["topologyKey"] not in (*labels.ZONE_KEYS, *labels.REGION_KEYS)
    ]
    pod_spec |= affinity_edits.pruned(placement)
