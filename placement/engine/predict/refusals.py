"""Which replacements are refused, for a time or for good, because an outage took a webhook's last pod."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from placement.engine.cluster.objects import Key, Pod
from placement.engine.predict import providers
from placement.engine.predict.providers import Provider
from placement.engine.predict.recovery import Recovery
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.state import ClusterState


@dataclass
class Refusals:
    # The workloads that get no replacement while the nodes are down, each with a webhook that refuses it.
    for_good: dict[Key, Provider] = field(default_factory=dict)
    # Those that get theirs once these webhooks are back.
    meanwhile: dict[Key, list[Provider]] = field(default_factory=dict)
    # The webhooks that come back, in that order, each with the workload whose pod brings it back.
    returning: dict[Provider, Key] = field(default_factory=dict)
    unknown: dict[Key, str] = field(default_factory=dict)


def of(before: ClusterState, after: ClusterState, dying: frozenset[str], new_pods: dict[Key, list[Pod]]) -> Refusals:
    """`after` is the state without the dying nodes' pods, in which none of `new_pods` has been placed yet."""
    refusals = Refusals()
    failing = [webhook for webhook in providers.webhooks(before) if webhook.doubt or webhook.goes_dark(dying)]
    refusing: dict[Key, list[Provider]] = {}
    for webhook in failing:
        for key, pods in new_pods.items():
            covered = providers.covers(before.snapshot, webhook, pods[0]) if pods else False
            if covered is False:
                continue
            if webhook.doubt:
                refusals.unknown[key] = f"its new pods need {webhook.name}, whose pods are unknown: {webhook.doubt}"
            elif covered is None:
                refusals.unknown[key] = f"{webhook.name} goes dark, and whether it covers these pods cannot be told"
            else:
                refusing.setdefault(key, []).append(webhook)

    dark = [webhook for webhook in failing if not webhook.doubt]
    while returning := _next_to_return(after, dark, refusing, new_pods):
        webhook, key = returning
        refusals.returning[webhook] = key
        dark.remove(webhook)
    for key, webhooks in refusing.items():
        if still_dark := [webhook for webhook in webhooks if webhook in dark]:
            refusals.for_good[key] = still_dark[0]
        else:
            refusals.meanwhile[key] = webhooks
    return refusals


def doubt_after_preemption(before: ClusterState, dying: frozenset[str], recoveries: Mapping[Key, Recovery]) -> None:
    """Marks the successors that a dark webhook may refuse, and all pods that need one whose last pod is preempted."""
    victims = {id(victim.pod) for recovery in recoveries.values() for victim in recovery.victims}
    snapshot = before.snapshot
    for webhook in providers.webhooks(before) if victims else ():
        is_dark = bool(webhook.doubt) or webhook.goes_dark(dying)
        left = [pod for key in webhook.workloads for pod in snapshot.pods_of(key) if pod.node not in dying]
        left = [pod for pod in left if providers.is_serving(snapshot, pod)]
        if not is_dark and not (left and victims.issuperset(map(id, left))):
            continue
        doubt = f"pods are preempted while {webhook.name} may have no pod, and it may then refuse their replacements"
        for recovery in recoveries.values():
            pods = recovery.successors if is_dark else recovery.created
            if pods and providers.covers(snapshot, webhook, pods[0]) is not False and doubt not in recovery.unknown:
                recovery.unknown.append(doubt)


def _next_to_return(
    after: ClusterState, dark: list[Provider], refusing: dict[Key, list[Provider]], new_pods: dict[Key, list[Pod]]
) -> tuple[Provider, Key] | None:
    """Finds a dark webhook with a pod that no dark webhook refuses, and that has a node to go to."""
    for webhook in dark:
        for key in webhook.workloads:
            is_refused = any(other in dark for other in refusing.get(key, ()))
            if not is_refused and any(fit(after, pod).feasible for pod in new_pods.get(key, ())):
                return webhook, key
    return None
