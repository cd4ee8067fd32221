"""Tells this installation from any other that reaches the same cluster, so that each keeps to its own marks."""

import uuid

from placement.models import Installation


def own_id() -> str:
    """Returns the id that every process on this database shares. It is made when it is first needed."""
    installation, _ = Installation.objects.get_or_create(pk=1, defaults={"mark": uuid.uuid4().hex})
    return installation.mark


def is_another(owner: str | None) -> bool:
    """Whether a mark's owner, as the cluster has it, is some other installation. A mark with no owner is nobody's."""
    return bool(owner) and owner != own_id()
