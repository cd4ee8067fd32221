"""Advice on a Service's routing by zone, where no move or edit mends it."""

from collections.abc import Iterator

from msgspec.structs import replace

from placement.engine.cluster.objects import Key, Routing
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.findings.subject import Finding
from placement.engine.fixes.remedies import Advice, AdviceCode
from placement.engine.fixes.workbench import Workbench
from placement.engine.predict import trying
from placement.engine.traffic.routing import Router


def advice(bench: Workbench, key: Key, finding: Finding) -> Iterator[Advice]:
    facts = finding.fields
    autoscaler = bench.state.snapshot.autoscaler_of.get(key)
    if facts["by_hand"]:
        yield Advice(AdviceCode.BY_HAND, f"{facts['by_hand']}.")
    if autoscaler and facts["minimum"]:
        both = "minReplicas" if facts["minimum"] <= autoscaler.max_replicas else "minReplicas and maxReplicas"
        message = f"Raise {both} of autoscaler {autoscaler.name} to {facts['minimum']}."
        yield Advice(AdviceCode.AUTOSCALER_MINIMUM, message, {"minimum": facts["minimum"]})
    elif not autoscaler and (more := next(_replica_counts(bench, key, finding), None)):
        yield more
    if facts["other_routing"]:
        message = f"Route Service {facts['service']} with {Routing(facts['other_routing']).setting} instead."
        yield Advice(AdviceCode.OTHER_ROUTING, message, {"routing": facts["other_routing"]})


def without_routing(finding: Finding) -> Advice:
    """The way out that is always there."""
    message = f"Take the routing by zone off Service {finding.fields['service']}, and every pod gets the same load."
    return Advice(AdviceCode.OTHER_ROUTING, message, {"routing": Routing.NONE.value})


def _replica_counts(bench: Workbench, key: Key, finding: Finding) -> Iterator[Advice]:
    """The finding's counts assume even zones and room. This has the scheduler's model place the pods."""
    state = bench.state
    workload = state.snapshot.workloads[key]
    service = state.snapshot.objects("services")[key.namespace, finding.fields["service"]]
    more = [count for count in finding.fields["replicas_that_work"] if count > workload.replicas]
    for count in more if workload.editable else ():
        for policy in (Policy(), Policy(spread="hard", max_skew=1)):
            try:
                placement = edit(state, workload, policy).placement
            except PolicyError:
                continue
            scaled = replace(fields.with_placement(workload, placement), replicas=count)
            change = trying.rolled_out(state, workload, scaled)
            with bench.assuming(change):
                then = Router(state).of(service)
            if all(pod.node for pod in change.pods) and then.zone_local and not then.is_overloaded:
                constraints = line.format_line(policy) if placement != workload.placement else ""
                message = f"Run {count} replicas{f' with {constraints}' if constraints else ''}."
                yield Advice(AdviceCode.MORE_REPLICAS, message, {"replicas": count, "constraints": constraints})
