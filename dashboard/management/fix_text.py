"""Fixes as the command line prints them."""

from collections import defaultdict
from collections.abc import Iterator

from placement.engine.cluster import wording
from placement.engine.fixes.remedies import Action, Remedy, Step


def headline(remedies: list[Remedy]) -> str:
    if not remedies:
        return "Nothing to fix."
    steps = [step for remedy in remedies for step in remedy.steps]
    fixed = sum(bool(remedy.steps) for remedy in remedies)
    delivered = sum(remedy.delivery is not None for remedy in remedies)
    left = sum(bool(remedy.remains) for remedy in remedies)
    sentences = ["No step for Zonewise to take."]
    if fixed:
        moves = wording.plural(sum(len(step.moves) for step in steps), "move")
        restarts = wording.plural(sum(step.restarts for step in steps), "restart")
        sentences = [f"{wording.plural(fixed, 'workload')} to fix, with {moves} and {restarts} of pods."]
    if delivered:
        sentences.append(f"{wording.plural(delivered, 'change')} to deliver.")
    if left:
        sentences.append(f"Findings remain on {wording.plural(left, 'workload')}.")
    return " ".join(sentences)


def of(remedy: Remedy) -> Iterator[str]:
    results = dict.fromkeys(filter(None, (remedy.result_before, remedy.result_after)))
    objective = f"; objective: {', then '.join(results)}" if results else ""
    yield f"{remedy.key} ({wording.counts(remedy.before)}{objective})"
    for number, step in enumerate(remedy.steps, start=1):
        yield f"  {number}. {_step(step)}"
    if remedy.clears:
        yield f"  Clears {', '.join(remedy.clears)}."
    if remedy.eases:
        yield f"  Leaves {', '.join(remedy.eases)} as information only."
    for option in remedy.alternatives:
        mends = ", ".join([*option.clears, *option.eases])
        yield f"  Or: {'; '.join(step.description for step in option.steps)}. That mends {mends}."
    if delivery := remedy.delivery:
        mends = ", ".join([*delivery.clears, *delivery.eases])
        yield f"  To deliver through {delivery.to}: {delivery.constraints}. That mends {mends}."
        if delivery.downtime:
            yield f"    Warning: {delivery.downtime}"
        yield f"    zonewise export {remedy.key} --constraints '{delivery.constraints}'"
    codes_by_advice: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for remainder in remedy.remains:
        codes_by_advice[tuple(advice.message for advice in remainder.advice)].append(remainder.code)
    for messages, codes in codes_by_advice.items():
        yield f"  Remains: {', '.join(codes)}."
        yield from (f"    {message}" for message in messages)


def _step(step: Step) -> str:
    caveat = ""
    if not step.certain:
        caveat = (
            " (one likely outcome; pods are then moved if need be)" if step.action is Action.EDIT else " (or the like)"
        )
    return f"{step.description}. After: {wording.counts(step.after)}{caveat}."
