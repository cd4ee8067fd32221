"""The one reading of a workload's name as people type it, for every search box and filter."""

from django.db.models import Q

from placement.engine.cluster import kinds


def matching(typed: str, *, whole: bool) -> Q:
    """Selects the rows that NAME, NAMESPACE/NAME, KIND/NAME or NAMESPACE/KIND/NAME can mean.

    A kind may be spelled as kubectl takes it. Unless `whole`, a part of the name or the namespace is enough.
    """
    lookup = "exact" if whole else "icontains"
    *qualifiers, name = typed.split("/")
    named = Q(**{f"name__{lookup}": name})
    if not qualifiers:
        return named
    in_namespace = Q(**{f"namespace__{lookup}": qualifiers[0]})
    of_kind = Q(kind__iexact=kinds.from_spelling(qualifiers[-1]))
    if len(qualifiers) == 1:
        return named & (in_namespace | of_kind)
    if len(qualifiers) == 2:
        return named & in_namespace & of_kind
    return Q(pk__in=[])
