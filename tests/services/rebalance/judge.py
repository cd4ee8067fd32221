"""Judges a run from the states that a watch saw. It uses neither the engine nor anything that the job reported."""

from collections import Counter
from itertools import pairwise

from placement.engine.cluster import labels


def _counts(layout, app, rule, on):
    """Pods in each domain that the rule spreads over."""

    def domain(node):
        return node[0] if rule.key == labels.ZONE else node

    allowed = [node for node in layout.cpu if node[0] in app.zones]
    usable = [node for node in allowed if app.tolerates or node not in layout.tainted]
    eligible = usable if rule.honors_taints else allowed
    counts = Counter(dict.fromkeys(map(domain, eligible), 0))
    counts.update(domain(node) for node in on if node in eligible)
    return list(counts.values())


def _unevenness(layout, app, rule, on):
    """0 if the rule is met. Otherwise it falls whenever a pod goes to a domain that stays less crowded."""
    counts = _counts(layout, app, rule, on)
    return sum(pods**2 for pods in counts) if counts and max(counts) - min(counts) > rule.max_skew else 0


def verdict(layout, app, before, after):
    """Under which kind of rule a move was made, and whether it was in vain. In doubt, the rule is hard."""
    outside_before, outside_after = (sum(node[0] not in app.zones for node in on) for on in (before, after))
    if outside_after < outside_before:
        return "hard", False
    change = {rule: [_unevenness(layout, app, rule, on) for on in (before, after)] for rule in app.rules}
    if any(rule.hard and now > then for rule, (then, now) in change.items()):
        return "hard", True
    if helped := [rule for rule, (then, now) in change.items() if now < then]:
        return "hard" if any(rule.hard for rule in helped) else "soft", False
    broken = [rule for rule, (then, _) in change.items() if then]
    return "soft" if broken and not any(rule.hard for rule in broken) else "hard", True


def judge(layout, states):
    figures = Counter()
    for app in layout.apps:
        whole = []
        for state in states:
            pods = {uid: pod.node for uid, pod in state.items() if pod.app == app.name and pod.ready}
            if len(pods) == len(app.on) and pods not in whole[-1:]:
                whole.append(pods)
        for before, after in pairwise(whole):
            kind, in_vain = verdict(layout, app, list(before.values()), list(after.values()))
            figures[f"{kind} evictions"] += 1
            figures[f"{kind} evictions in vain"] += in_vain
            figures["evictions side by side in one workload"] += len(before.keys() - after.keys()) - 1
        figures["pods stranded"] += len(app.on) - sum(pod.app == app.name and pod.ready for pod in states[-1].values())
    for names, unavailable in layout.budgets:
        ready = [sum(pod.ready and pod.app in names for pod in state.values()) for state in states]
        figures["budgets broken"] += min(ready) < ready[0] - unavailable
    return figures
