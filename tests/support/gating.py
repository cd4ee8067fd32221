"""Shorthand for the tests of the gate."""

import copy

import yaml

from placement.engine.gate import gating, ideal
from placement.kube.manifests import Manifests
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, state_of


def as_yaml(*manifests):
    return yaml.safe_dump_all(copy.deepcopy(manifests), sort_keys=False)


def proposal_of(*manifests):
    read = Manifests(NS)
    read.add_file("change.yaml", as_yaml(*manifests).encode())
    return read.proposal


def gated(change, cluster=None, base=None, fail_on="warning", mutes=None, zones=3, **settings):
    """`cluster` is a list of objects. Without one, the cluster is the ideal one."""
    proposal, before = proposal_of(*change), proposal_of(*base) if base else None
    both = [*proposal.values(), *(before or {}).values()]
    snapshot = state_of(*cluster, **settings).snapshot if cluster else ideal.cluster(both, zones)
    return gating.gate(gating.Question(snapshot, "the cluster", proposal, before, fail_on, mutes or {}))


def codes(entries):
    return sorted((entry.name, entry.code) for entry in entries)


def web(replicas=3, name="web", line=None, image="", **more):
    manifest = m.deployment(NS, name, replicas, **more)
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] += image
    return annotated(manifest, **{"zonewise.io/objective": line}) if line else manifest


def annotated(manifest, **annotations):
    manifest["metadata"]["annotations"] = manifest["metadata"].get("annotations", {}) | annotations
    return manifest


def sound(name="web"):
    return [m.sound_spread(name), m.sound_spread(name, "kubernetes.io/hostname", hard=False)]


def pasted_into(manifest, patch):
    """The manifest with a fix in it, as a person would put it there: each field that the fix names, whole."""
    result = copy.deepcopy(manifest)
    for name, value in patch.items():
        if isinstance(value, dict) and name not in ("affinity", "nodeSelector"):
            value = pasted_into(result.get(name) or {}, value)
        result[name] = value
    return result
