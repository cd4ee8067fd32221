"""Judges an edit twice: by the model of the scheduler, and by asking whether the cluster would admit its pods."""

from msgspec.structs import replace

from placement.engine.cluster.objects import Workload
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.predict import harm, rollout
from placement.engine.predict.explain import Fix
from placement.engine.predict.harm import Judgement, Problem, ProblemCode
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster
from placement.services.mirroring import admission

_UNCHECKED = Problem(
    ProblemCode.ADMISSION_UNCHECKED,
    "Old pods stop before new ones are created, and whether admission control (quotas, Pod Security, webhooks) accepts "
    "the new ones was not checked: that takes the permission to create pods. If it refuses the present template too, "
    "a rollback cannot bring them back.",
)


def judge(
    cluster: Cluster, state: ClusterState, workload: Workload, edited: Workload, policy: Policy | None
) -> Judgement:
    """Returns what `harm.judge` does, with admission control's answer added if the edit changes the pods."""
    judgement = harm.judge(state, workload, edited, policy)
    can_try_a_pod = not cluster.imported and workload.traits.mirrored_as
    if not can_try_a_pod or not fields.restarts_pods(workload.placement, edited.placement):
        return judgement
    answer = admission.of_edit(cluster, workload, edited.placement)
    stops_first = rollout.stops_a_pod_first(edited)
    if not answer.is_checked and stops_first and workload.replicas:
        return replace(judgement, warnings=[*judgement.warnings, _UNCHECKED])
    if not answer.refuses(old_pod_stops_first=stops_first):
        return judgement
    refusal = Problem(ProblemCode.PODS_REFUSED, f"The cluster would refuse to create the new pods: {answer.refusal}.")
    # The model's own ways out would be refused just the same.
    ways_out = _stopping_a_pod_first(state, workload, policy) if policy and answer.fits_in_place_of_old_pod else []
    return replace(judgement, refusals=[*judgement.refusals, refusal], ways_out=ways_out)


def _stopping_a_pod_first(state: ClusterState, workload: Workload, policy: Policy) -> list[Fix]:
    """Returns the way out for a quota with no room for an extra pod, if the model finds it harmless."""
    adjusted = policy.overlaid(Policy(max_unavailable=1))
    try:
        edited = fields.with_placement(workload, edit(state, workload, adjusted).placement)
    except PolicyError:
        return []
    if harm.judge(state, workload, edited, adjusted).refusals:
        return []
    return [Fix("Let the rollout stop one old pod first", line.format_line(adjusted), tried=True)]
