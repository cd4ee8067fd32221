"""Holds an outage against the drill that was stored before it began."""

from dataclasses import dataclass
from enum import StrEnum

from placement.engine.cluster.objects import Key
from placement.models import Cluster, Outage, OutageComparison
from placement.models.forecasts import SetAside
from placement.services.base.access import Actor

_MOST_PAST = 10


class Agreement(StrEnum):
    """How what happened to a workload compares with its forecast. The values are public."""

    AS_PREDICTED = "as predicted"
    NOT_REPLACED_YET = "not replaced yet"
    DIFFERS = "differs"
    SET_ASIDE = "set aside"


@dataclass
class Row:
    key: Key
    lost: int
    # Replicas with no living node.
    predicted: int
    actual: int
    still_in_zone: int
    set_aside: SetAside | None = None

    @property
    def outcome(self) -> Agreement:
        if self.set_aside:
            return Agreement.SET_ASIDE
        if self.still_in_zone:
            return Agreement.NOT_REPLACED_YET
        return Agreement.AS_PREDICTED if self.predicted == self.actual else Agreement.DIFFERS


@dataclass
class Comparison:
    outage: Outage
    # What needs a look comes first.
    rows: list[Row]

    @property
    def compared(self) -> list[Row]:
        """The rows that are not set aside. Only they count in the totals."""
        return [row for row in self.rows if not row.set_aside]

    @property
    def set_aside(self) -> int:
        return len(self.rows) - len(self.compared)

    @property
    def predicted(self) -> int:
        return sum(row.predicted for row in self.compared)

    @property
    def actual(self) -> int:
        return sum(row.actual for row in self.compared)

    @property
    def matching(self) -> int:
        return sum(row.outcome is Agreement.AS_PREDICTED for row in self.rows)

    @property
    def waiting(self) -> int:
        return sum(row.still_in_zone for row in self.compared)


_ORDER = (Agreement.DIFFERS, Agreement.NOT_REPLACED_YET, Agreement.AS_PREDICTED, Agreement.SET_ASIDE)


def ongoing(actor: Actor, cluster: Cluster) -> list[Comparison]:
    """Compares each of the cluster's ongoing outages with its forecast."""
    return [compare(actor, outage) for outage in actor.visible(Outage).filter(cluster=cluster.name, ended_at=None)]


def past(actor: Actor, cluster: Cluster) -> list[Outage]:
    """Returns the cluster's last outages that are over, newest first."""
    return list(actor.visible(Outage).filter(cluster=cluster.name).exclude(ended_at=None)[:_MOST_PAST])


def compare(actor: Actor, outage: Outage) -> Comparison:
    """Returns the outage's comparison as of the last poll or, if it is over, the last one before the zone came back."""
    rows = []
    for stored in actor.visible(OutageComparison).filter(outage=outage):
        for loss in stored.losses:
            rows.append(
                Row(
                    key=Key(stored.namespace, loss.kind, loss.name),
                    lost=loss.lost,
                    predicted=loss.predicted,
                    actual=loss.actual,
                    still_in_zone=loss.still_in_zone,
                    set_aside=loss.set_aside,
                )
            )
    return Comparison(outage, sorted(rows, key=lambda row: (_ORDER.index(row.outcome), -row.actual)))
