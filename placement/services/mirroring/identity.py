"""Keeps what was worked out for one cluster away from another that has taken its name since."""

from datetime import datetime

from placement.models import Change, Cluster
from placement.services.base.errors import Conflict

_NAME_CHANGING_ACTIONS = ("add-cluster", "import-cluster", "remove-cluster")


def same_cluster(name: str, made_at: datetime, uid: str = "") -> Cluster:
    """Returns the cluster for which a plan or a preview was made, or raises Conflict if the name may mean another now.

    Without the UID of that time, the audit log tells whether the name has been removed or registered since.
    """
    cluster = Cluster.objects.filter(name=name).first()
    if cluster is None:
        raise Conflict(f"Cluster {name} has been removed.")
    if uid and uid != cluster.uid:
        raise Conflict(f"This was made for another cluster that was called {name}. Make it again.")
    since = Change.objects.filter(cluster=name, namespace="", kind="", name="", at__gt=made_at)
    if not uid and since.filter(action__in=_NAME_CHANGING_ACTIONS).exists():
        raise Conflict(f"The name {name} was registered again after this was made. Make it again.")
    return cluster
