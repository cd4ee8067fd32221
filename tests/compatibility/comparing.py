"""What it means for today's JSON to keep a release's: fields may be added, and none may go or change."""

# Lists that gain entries as Zonewise learns to read more kinds.
_MAY_GROW = {"missing_kinds"}
# Objects of pod counts. Their keys are zones, which differ from one job to the next.
_BY_ZONE = (".zones", ".predicted")
_JSON_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
}


def assert_values_kept(old, new):
    changed = list(_changed_values(old, new))
    assert not changed, "\n".join(changed)


def _changed_values(old, new, path=""):
    if isinstance(old, dict) and isinstance(new, dict):
        for field, value in old.items():
            if field not in new:
                yield f"{path}.{field} is gone"
            elif field in _MAY_GROW:
                yield from (f"{path}.{field} lost {entry!r}" for entry in value if entry not in new[field])
            else:
                yield from _changed_values(value, new[field], f"{path}.{field}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, (old_entry, new_entry) in enumerate(zip(old, new, strict=True)):
            yield from _changed_values(old_entry, new_entry, f"{path}[{position}]")
    elif old != new or _JSON_TYPES[type(old)] != _JSON_TYPES[type(new)]:
        yield f"{path} was {old!r} and is {new!r}"


def assert_fields_kept(old, new):
    """Values may differ, but each field of `old` is somewhere in `new` with the same JSON type."""
    lost = sorted(set(_typed_fields(old)) - set(_typed_fields(new)))
    assert not lost, "No longer given:\n" + "\n".join(lost)


def _typed_fields(value, path=""):
    yield f"{path}: {_JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _typed_fields(inner, f"{path}.ZONE" if path.endswith(_BY_ZONE) else f"{path}.{field}")
    elif isinstance(value, list):
        for entry in value:
            yield from _typed_fields(entry, f"{path}[]")
