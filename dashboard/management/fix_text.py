"""Fixes as the command line prints them."""

from collections import defaultdict
from collections.abc import Iterator

from placement.engine.cluster import wording
from placement.engine.fixes.remedies import Action, AdviceCode, Remedy, Step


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
        # The change to deliver has been told above.
        untold = tuple(advice.message for advice in remainder.advice if advice.code is not AdviceCode.DELIVER)
        codes_by_advice[untold].append(remainder.code)
    for messages, codes in codes_by_advice.items():
        yield f"  Remains{'' if messages else ' until that is delivered'}: {', '.join(codes)}."
        yield from (f"    {message}" for message in messages)


def _step(step: Step) -> str:
    caveat = ""
    if not step.certain:
        caveat = (
            " (one likely outcome; pods are then moved if need be)" if step.action is Action.EDIT else " (or the like)"
        )
    return f"{step.description}. After: {wording.counts(step.after)}{caveat}."
