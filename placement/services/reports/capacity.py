"""Works out which nodes a cluster lacks for the loss of a zone. Nothing is stored, and no cluster changes."""

import re
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from django.conf import settings
from msgspec.structs import replace

from placement.engine.capacity import search, sizing
from placement.engine.capacity.answer import Capacity
from placement.engine.capacity.what_if import Impossible, WhatIf
from placement.engine.cluster import secrecy, wording
from placement.engine.cluster.snapshot import Snapshot
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, Refused, ServiceError
from placement.services.base.side_process import SideProcess
from placement.services.mirroring import mirror, missing

MOST_CHANGES = 20
# Added and removed, over all the changes of a what-if.
MOST_NODES = 1000
MOST_PODS_AT_MAXIMUM = 150_000
_ZONE_NAME = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_NICENESS = 10
_MOST_ANSWERS_KEPT = 32
# An answer is not worked out again for this many times its own duration, so that polls and pages keep the machine.
_REST = 5
# For this long after its rest, an outdated answer is still given while the next is worked out.
_GRACE_SECONDS = 300


class Question(msgspec.Struct, frozen=True):
    cluster: str
    # Blank for the loss of any one zone.
    zone: str = ""
    what_if: WhatIf = WhatIf()


class Answer(NamedTuple):
    # None until the first answer to this question is ready.
    capacity: Capacity | None
    # Whether the cluster or its settings have changed since, so that a newer answer is to come.
    is_outdated: bool = False


class _Reply(msgspec.Struct, frozen=True):
    """What the child process answers."""

    capacity: Capacity | None = None
    error: str = ""
    is_invalid: bool = False


class _Kept(NamedTuple):
    reply: _Reply
    began_at: datetime
    # The mirror's revision and the cluster's settings when the work began.
    grounds: object
    rests_until: float


_kept: dict[tuple[Question, object], _Kept] = {}
# However many people ask, a web process has one child at work.
_working = threading.Lock()


def work_out(
    actor: Actor, cluster: Cluster, zone: str = "", what_if: WhatIf | None = None, *, thorough: bool = False
) -> Capacity:
    """Answers in this thread, however long that takes. Workloads that the actor may not see count, unnamed."""
    question = _checked(actor, cluster, zone, what_if or WhatIf())
    return _seen_by(actor, cluster, _answer(cluster, question, thorough=thorough))


def ask(actor: Actor, cluster: Cluster, zone: str = "", what_if: WhatIf | None = None) -> Answer:
    """For a page or the API. A large cluster is left to a child process, and the caller asks again for the answer."""
    question = _checked(actor, cluster, zone, what_if or WhatIf())
    if _size(cluster, question.what_if) <= settings.LARGE_CLUSTER_PODS:
        return Answer(_seen_by(actor, cluster, _answer(cluster, question)))
    grounds = cluster.revision, mirror.settings_of(cluster)
    # Another import, or another cluster under the same name, has nothing to do with the earlier one's answers.
    name = question, (cluster.uid, cluster.imported and cluster.synced_at)
    kept = _kept.get(name)
    is_due = kept is None or ((kept.grounds != grounds or kept.reply.error) and time.monotonic() >= kept.rests_until)
    if is_due and _working.acquire(blocking=False):
        threading.Thread(target=_refresh, args=(name, grounds), daemon=True).start()
    if kept is None or (kept.grounds != grounds and time.monotonic() > kept.rests_until + _GRACE_SECONDS):
        return Answer(None)
    if kept.reply.capacity is None:
        raise (Invalid if kept.reply.is_invalid else Refused)(kept.reply.error)
    found = _seen_by(actor, cluster, kept.reply.capacity)
    if kept.grounds == grounds:
        return Answer(found)
    note = f"This was worked out at {kept.began_at:%H:%M:%S} UTC, and the cluster has changed since."
    return Answer(replace(found, notes=[note, *found.notes]), is_outdated=True)


def _size(cluster: Cluster, what_if: WhatIf) -> int:
    """Returns about how many pods the work has to go through, without loading the mirror."""
    pods: int = cluster.sizes.get("pods", 0)
    if what_if.at_maximum and pods <= settings.LARGE_CLUSTER_PODS:
        pods += _pods_at_maximum(mirror.load(cluster))
    # A node costs a drill about as much as ten pods do.
    return pods + 10 * sum(abs(change.nodes) for change in what_if.changes)


def _pods_at_maximum(snapshot: Snapshot) -> int:
    pods = sum(autoscaler.max_replicas for autoscaler in snapshot.autoscalers.values())
    if pods > MOST_PODS_AT_MAXIMUM:
        raise Invalid(
            f"The autoscalers' maximums add up to {pods:,} pods, and a what-if takes at most {MOST_PODS_AT_MAXIMUM:,}.",
            "at_maximum",
        )
    return pods


def _refresh(name: tuple[Question, object], grounds: object) -> None:
    began, began_at = time.monotonic(), datetime.now(UTC)
    reply = _Reply(error="Capacity could not be worked out. The server's log says why.")
    try:
        with closing(SideProcess(reply_to, _NICENESS)) as process:
            if line := process.call_unless_busy(mirror.encode(name[0])):
                reply = msgspec.json.decode(line, type=_Reply)
    finally:
        now = time.monotonic()
        _kept[name] = _Kept(reply, began_at, grounds, now + (1 if reply.error else _REST) * (now - began))
        while len(_kept) > _MOST_ANSWERS_KEPT:
            del _kept[min(_kept, key=lambda each: _kept[each].rests_until)]
        _working.release()


def reply_to(encoded: str) -> str:
    """Runs in the child process. The answer is for someone who sees everything."""
    question = msgspec.json.decode(encoded, type=Question)
    try:
        reply = _Reply(_answer(Cluster.objects.get(name=question.cluster), question))
    except ServiceError as error:
        reply = _Reply(error=str(error), is_invalid=isinstance(error, Invalid))
    return mirror.encode(reply)


def _checked(actor: Actor, cluster: Cluster, zone: str, what_if: WhatIf) -> Question:
    """Refuses all that can be refused without loading the mirror."""
    actor.require_somewhere(Role.VIEWER, cluster.name)
    missing.require_essentials(cluster, "Capacity")
    if len(what_if.changes) > MOST_CHANGES:
        raise Invalid(f"A what-if takes at most {MOST_CHANGES} changes.", "changes")
    if sum(abs(change.nodes) for change in what_if.changes) > MOST_NODES:
        raise Invalid(f"A what-if adds and removes at most {MOST_NODES:,} nodes in all.", "changes")
    nodes_in = {each.name: each.nodes for each in cluster.zones.all() if each.name}
    if further := what_if.further_zone:
        if not _ZONE_NAME.fullmatch(further):
            raise Invalid("A zone's name has up to 63 letters, digits, dashes, dots and underscores.", "further_zone")
        if nodes_in.get(further):
            raise Invalid(f"{cluster.name} has zone {further} already. Name a new one.", "further_zone")
    known = [*nodes_in, *what_if.further_zones]
    named = [("changes", change.zone) for change in what_if.changes]
    for field, name in [("zone", zone), *named] if zone else named:
        if name not in known:
            choices = f"The zones are {wording.listed(known, 12)}." if known else "It has no zones."
            name = wording.storable(name, 80)
            raise Invalid(f"{cluster.name} has no zone {name}.{wording.did_you_mean(name, known)} {choices}", field)
    if any(len(change.pool) > 253 for change in what_if.changes):
        raise Invalid("A pool's name has at most 253 characters.", "changes")
    return Question(cluster.name, zone, what_if)


def _answer(cluster: Cluster, question: Question, *, thorough: bool = False) -> Capacity:
    snapshot = mirror.load(cluster)
    if question.what_if.at_maximum:
        _pods_at_maximum(snapshot)
    try:
        return sizing.of(snapshot, question.zone, question.what_if, thorough=thorough)
    except Impossible as error:
        raise (Invalid if question != Question(cluster.name) else Refused)(str(error)) from error
    except search.Unsettled as error:
        raise Refused("However many nodes are added, the drills ask for more. `zonewise drill` shows why.") from error


def _seen_by(actor: Actor, cluster: Cluster, found: Capacity) -> Capacity:
    """Nodes and their room are the cluster's, as in a drill. Workloads are named only to those who may see them."""
    known = actor.namespaces(Role.VIEWER, cluster.name)
    if "" in known:
        return found
    return replace(
        found,
        unfixable=[
            replace(each, reason=secrecy.within(each.reason, known))
            for each in found.unfixable
            if each.namespace in known
        ],
        unknown=[
            replace(each, reasons=[secrecy.within(reason, known) for reason in each.reasons])
            for each in found.unknown
            if each.namespace in known
        ],
        losses=[replace(loss, short=[each for each in loss.short if each.namespace in known]) for loss in found.losses],
    )
