"""Says what a job did to pods. It reads only the job's steps, so it holds however the job ended."""

from collections.abc import Iterable

from placement.engine.cluster import wording
from placement.engine.rebalance.plan import Skip
from placement.models import Job, Step
from placement.models.job_data import MoveData, MovedWorkload, MovePhase, PodFate, RebalanceResult, TouchedPod


def _fate(step: Step, move: MoveData) -> PodFate | None:
    """Returns None for a surge that never came to shed its pod."""
    if step.state == Job.State.SUCCEEDED:
        return PodFate.MOVED
    if move.surge:
        return PodFate.UNKNOWN if move.phase is MovePhase.SHEDDING else None
    return PodFate.UNKNOWN if move.phase is MovePhase.INTENDED else PodFate.UNCONFIRMED


def result_of(steps: Iterable[Step], skipped: list[Skip], workloads: list[MovedWorkload]) -> RebalanceResult:
    """Returns the result of a job that has taken these move steps."""
    pods = []
    evicted = 0
    for step in steps:
        move = MoveData.read(step.data)
        fate = _fate(step, move)
        if fate is None:
            continue
        detail = "The job ended during this move." if step.state == Job.State.RUNNING else step.message
        pods.append(TouchedPod(**step.key._asdict(), pod=move.pod, fate=fate, detail=detail))
        if not move.surge and fate is not PodFate.UNKNOWN:
            evicted += 1
    moved = len(_names(pods, PodFate.MOVED))
    return RebalanceResult(moved=moved, evicted=evicted, pods=pods, skipped=skipped, workloads=workloads)


def _names(pods: list[TouchedPod], fate: PodFate) -> list[str]:
    return [touched.pod for touched in pods if touched.fate is fate]


def summary(result: RebalanceResult) -> str:
    """Counts the pods that moved, and names those that were or may have been evicted without that."""
    unconfirmed = _names(result.pods, PodFate.UNCONFIRMED)
    unknown = _names(result.pods, PodFate.UNKNOWN)
    sentences = []
    if result.moved or not (unconfirmed or unknown):
        sentences.append(f"Moved {wording.plural(result.moved, 'pod')}.")
    if unconfirmed:
        pods = wording.plural(len(unconfirmed), "more pod" if result.moved else "pod")
        sentences.append(f"Evicted {pods}, replacement not confirmed: {wording.listed(unconfirmed)}.")
    if unknown:
        pods = wording.plural(len(unknown), "pod")
        sentences.append(f"{pods} may have been removed, which is not confirmed: {wording.listed(unknown)}.")
    return " ".join(sentences)
