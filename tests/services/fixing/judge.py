"""Judges a run of `fix --all` by the cluster's own objects. Of the job it takes only the promises."""

from collections import Counter
from typing import NamedTuple

from placement.engine.findings.assess import assess
from placement.engine.objectives.judge import Judge
from placement.engine.scheduler.state import ClusterState

_SEVERITIES = ("critical", "warning", "info")


class Standing(NamedTuple):
    """One workload at one moment."""

    # The worst severity of each code.
    findings: dict[str, str]
    passes: bool
    pending: int
    ready: int
    # The ready pods that its objective wants to keep. None for a member of a group, and without an objective.
    needed: int | None
    most_on_a_node: int = 0


def standings(snapshot):
    """By the workload's name, from a snapshot that has nothing to do with the mirror or with a search."""
    state = ClusterState(snapshot)
    judge = Judge(state)
    found = {}
    for key, workload in snapshot.workloads.items():
        assessment, judgement = assess(state, workload, judge), judge.of(key)
        found[key.name] = Standing(
            findings={finding.code: finding.severity for finding in reversed(assessment.findings)},
            passes=judgement is not None and judgement.result == "pass",
            pending=assessment.pending,
            ready=sum(pod.ready for pod in snapshot.pods_of(key)),
            needed=judgement.needed if judgement and not judgement.group else None,
            most_on_a_node=max(Counter(pod.node for pod in snapshot.pods_of(key) if pod.node).values(), default=0),
        )
    return found


def unkept(clears, eases, standing):
    kept_as_information = {code for code in eases if standing.findings.get(code, "info") == "info"}
    return [code for code in clears if code in standing.findings] + sorted(set(eases) - kept_as_information)


def worse(before, after):
    """The findings that are new or more severe.

    Two can come to light with nothing being worse: a missed objective once a dependency is mended, and a missing host
    rule once pods reach a zone with a node to spare.
    """
    return [
        code
        for code, severity in after.findings.items()
        if _SEVERITIES.index(severity) < _SEVERITIES.index(before.findings.get(code, "info"))
        and (code != "objective-missed" or before.passes)
        and (code != "no-host-spread" or code not in before.findings or after.most_on_a_node > before.most_on_a_node)
    ]


def of_the_steps(rows, moments):
    """Yields each fault with its subject. `moments` are the standings before, after each step, and at the end."""
    first, last = moments[0], moments[-1]
    for row in rows:
        for code in unkept(row["clears"], row["eases"], last[row["name"]]):
            yield "promises unkept", f"{row['name']}: {code}"
    for name, before in first.items():
        if any(moment[name].pending > before.pending for moment in moments):
            yield "workloads with a pod stranded", name
        passes = [moment[name].passes for moment in moments]
        if passes != sorted(passes):
            yield "met objectives broken after a step", f"{name}: {passes}"
        for code in worse(before, last[name]):
            yield "findings made worse", f"{name}: {code}"


def of_the_watch(rows, before, states, zone_of):
    """Yields what the pods went through inside the steps, from every state that a watch saw. It uses no engine."""
    steps = {row["name"]: row["steps"] for row in rows if row["steps"]}
    for name, standing in before.items():
        ready = [{uid: pod.node for uid, pod in state.items() if pod.app == name and pod.ready} for state in states]
        if not any(ready):
            # It is in another namespace, or never ran.
            continue
        if name not in steps:
            if any(ready[0].keys() - pods.keys() for pods in ready):
                yield "bystanders that lost a pod", name
            continue
        if ready[0] and not all(ready):
            yield "workloads left without a ready pod", name
        if standing.passes and standing.needed and min(_left(pods, zone_of) for pods in ready) < standing.needed:
            is_announced = any(step["may_dip"] for step in steps[name])
            yield "dips that the plan announced" if is_announced else "dips that the plan did not announce", name
        if all(step["action"] == "move" for step in steps[name]):
            lost = {uid for pods in ready for uid in pods} - ready[-1].keys()
            planned = sum(len(step["moves"]) for step in steps[name])
            if len(lost) > planned:
                yield "workloads that lost more pods than planned", f"{name}: {len(lost)}, not {planned}"


def _left(ready, zone_of):
    """The ready pods that the loss of the fullest zone leaves."""
    return len(ready) - max(Counter(zone_of[node] for node in ready.values()).values(), default=0)
