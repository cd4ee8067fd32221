"""Turns a workload's wanted placement into the patch for the custom resource from which its operator builds it."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.rules import Document, Value
from placement.engine.constraints import fields, operators, resource_patches, schemas
from placement.engine.constraints.operators import Field, Item, Operator, Path, Target, spelled
from placement.engine.constraints.resource_patches import Setting, value_at

_PARTS_OF_A_POD: tuple[Path, ...] = (
    (fields.NODE_SELECTOR,),
    (fields.AFFINITY, "nodeAffinity"),
    (fields.AFFINITY, "podAffinity"),
    (fields.AFFINITY, "podAntiAffinity"),
    (fields.CONSTRAINTS,),
)


class Basis(StrEnum):
    """How the patch's fields were found."""

    KNOWN = "known"
    GUESS = "guess"
    NOT_FOUND = "not-found"


class Check(StrEnum):
    """What the schema in the cluster says of the patch."""

    CHECKED = "checked"
    # The schema takes any content there, so only the way to the fields is checked.
    PATH_ONLY = "path-only"
    UNCHECKED = "unchecked"


class OperatorPatch(Value, frozen=True, omit_defaults=False):
    api_version: str
    kind: str
    namespace: str
    name: str
    basis: Basis
    check: Check
    # The paths that it sets, and the parts of the change that it could not carry.
    paths: list[str]
    left_out: list[str]
    # What to merge into the resource's manifest. If no field was found, the changed fields of the pod spec.
    manifest: Document
    # A merge patch, or as a list a JSON patch. None if it sets nothing, or if only the live resource can tell it.
    patch: Any
    # For a POSIX shell. Blank if there is nothing to set.
    command: str
    notes: list[str]


class Seen(NamedTuple):
    """What the cluster showed of one target. Each part is None if it could not be read."""

    schema: Document | None = None
    # Empty if there is no such resource.
    resource: Document | None = None


def build(workload: Workload, wanted: Document, candidates: Sequence[tuple[Target, Seen]]) -> OperatorPatch:
    """Returns the patch that gives the workload the `wanted` placement. `candidates` are its `operators.targets`."""
    target, seen, notes = _holder(candidates)
    return _Builder(workload, wanted, target, seen, notes).build()


def _holder(candidates: Sequence[tuple[Target, Seen]]) -> tuple[Target, Seen, list[str]]:
    """Picks the resource that the operator takes the placement from, with a warning if that cannot be told."""
    target, seen = candidates[0]
    inherited = target.operator.inherits if target.operator else ()
    if not inherited or len(candidates) == 1 or value_at(seen.resource, inherited) is not None:
        return target, seen, []
    parent, parent_seen = candidates[1]
    assert parent.operator is not None
    parents_own = parent.operator.fields[0].at[:-1]
    if seen.resource == {} or (seen.resource and value_at(parent_seen.resource, parents_own) is not None):
        return parent, parent_seen, []
    if parent_seen.resource is not None and value_at(parent_seen.resource, parents_own) is None:
        return target, seen, []
    warning = (
        f"This {spelled(inherited)} replaces the whole {spelled(parents_own)} of {parent.kind} {parent.name}. "
        f"If only the {parent.kind} has one now, copy its settings here first."
    )
    return target, seen, [warning]


class _Builder:
    def __init__(self, workload: Workload, wanted: Document, target: Target, seen: Seen, notes: list[str]) -> None:
        self.workload = workload
        self.wanted = wanted
        self.target = target
        self.schema = seen.schema
        self.resource = seen.resource or None
        self.notes = notes
        self.left_out: list[str] = []
        self.check = Check.UNCHECKED if seen.schema is None else Check.CHECKED
        self.operator = target.operator or self._guessed_operator()
        self.item = Item(workload.name.removeprefix(target.name + self.operator.item_infix))
        if seen.resource == {}:
            self.notes.append(f"The cluster has no {target.kind} {target.name} in this namespace.")

    def _guessed_operator(self) -> Operator:
        component = self.workload.labels.get("app.kubernetes.io/component", "")
        names = (self.workload.name.removeprefix(self.target.name), component)
        likeliest, others = schemas.guess(self.schema or {}, names)
        places = wording.listed([spelled(parent) for parent in others], 6)
        return Operator("", "", likeliest, note=f"There are such fields below {places} too." if others else "")

    def build(self) -> OperatorPatch:
        settings: list[Setting] = []
        for field in self._changed_fields():
            settings += self._settings_for(field)
        # Several fields may bring the same setting along.
        settings = list({setting.at: setting for setting in settings}.values())
        if settings:
            self._add_cautions()
            self._tell_of_containers(settings)
        patch = self._patch(settings)
        basis = Basis.KNOWN if self.target.operator else Basis.GUESS if settings else Basis.NOT_FOUND
        return OperatorPatch(
            api_version=self.target.api_version,
            kind=self.target.kind,
            namespace=self.target.namespace,
            name=self.target.name,
            basis=basis,
            check=self.check,
            paths=[spelled(setting.at) for setting in settings],
            left_out=list(dict.fromkeys(self.left_out)),
            manifest=self._manifest(settings),
            patch=patch,
            command=resource_patches.command(self.target, settings, patch) if settings else "",
            notes=[*self._verdict(basis, settings), *dict.fromkeys(self.notes)],
        )

    def _changes(self, part: Path) -> bool:
        return bool((value_at(self.workload.placement, part) or None) != (value_at(self.wanted, part) or None))

    def _changed_fields(self) -> list[Field]:
        """Returns the operator's fields that have to change, and records the changes for which it has none."""
        changed = []
        for part in filter(self._changes, _PARTS_OF_A_POD):
            holding = [field for field in self.operator.fields if field.in_pod in (part, part[:1])]
            if not holding:
                self.left_out.append(spelled(part))
            elif holding[0] not in changed:
                changed.append(holding[0])
        for name in self.workload.placement | self.wanted:
            if name not in fields.TEMPLATE_FIELDS and self.workload.placement.get(name) != self.wanted.get(name):
                self.left_out.append(name)
        return changed

    def _located(self, path: Path) -> Path:
        return tuple(self.item if isinstance(step, Item) else step for step in path)

    def _wanted_at(self, part: Path) -> Any:
        return value_at(self.wanted, part) or ([] if part == (fields.CONSTRAINTS,) else {})

    def _settings_for(self, field: Field) -> list[Setting]:
        path = self._located(field.at)
        value = self._checked(path, self._for_every_workload(self._wanted_at(field.in_pod)))
        if value is None:
            return []
        old = value_at(self.resource, path) if self.resource else value_at(self.workload.placement, field.in_pod)
        settings = [Setting(path, value, old)]
        containers = (*path[:-1], "containers")
        if field.needs_containers and value_at(self.resource, containers) is None:
            settings.append(Setting(containers, [], only_if_absent=True))
        if field.along_with and self._checked(*field.along_with) is not None:
            settings.append(Setting(*field.along_with))
        if field.overridden_at and self.resource is None:
            self.notes.append(f"If {spelled(field.overridden_at)} is set, it wins: give it the same value.")
        elif field.overridden_at and (override := value_at(self.resource, field.overridden_at)):
            settings.append(Setting(field.overridden_at, value, override))
        if field.note:
            self.notes.append(field.note)
        return settings

    def _checked(self, path: Path, value: Any) -> Any:
        """Returns as much of the value as the schema takes at this path, or None if it has no such field."""
        if self.schema is None:
            return value
        described = schemas.at(self.schema, path)
        if described is None or not schemas.fits(described, value):
            self.left_out.append(spelled(path))
            return None
        if path[0] == "spec" and schemas.takes_anything(described):
            self.check = Check.PATH_ONLY
        return schemas.accepted(described, value, self.left_out)

    def _for_every_workload(self, value: Any) -> Any:
        """Rewrites the rules that select this one shard, pool or revision, so that each of them selects its own."""
        if isinstance(value, list):
            return [self._for_every_workload(entry) for entry in value]
        if not isinstance(value, dict):
            return value
        if "topologyKey" not in value:
            return {name: self._for_every_workload(content) for name, content in value.items()}
        assert self.workload.template is not None
        pod_labels = self.workload.template.labels
        selected = dict(value_at(value, ("labelSelector", "matchLabels")) or {})
        own = [key for key in self.operator.varying_labels if key in selected and selected[key] == pod_labels.get(key)]
        if not own:
            return value
        for key in own:
            del selected[key]
        if self.operator.name_label:
            selected[self.operator.name_label] = self.target.name
        return value | {
            "labelSelector": value["labelSelector"] | {"matchLabels": selected},
            "matchLabelKeys": list(dict.fromkeys([*value.get("matchLabelKeys", ()), *own])),
        }

    def _add_cautions(self) -> None:
        if self.operator.note:
            self.notes.append(self.operator.note)
        for dotted, caution in self.operator.cautions.items():
            path = self._located(operators.path(dotted))
            if self.resource is None:
                self.notes.append(f"If {spelled(path)} is set, {caution}")
            elif value_at(self.resource, path) is not None:
                self.notes.append(f"Since {spelled(path)} is set, {caution}")
        for reference in value_at(self.resource, ("metadata", "ownerReferences")) or ():
            if reference.get("controller"):
                self.notes.append(
                    f"{reference['kind']} {reference['name']} owns this resource, and may undo the patch."
                )

    def _tell_of_containers(self, settings: Sequence[Setting]) -> None:
        if self.resource is None and any(setting.only_if_absent for setting in settings):
            self.notes.append("The schema demands a list of containers. If the resource has one there, keep it.")

    def _patch(self, settings: Sequence[Setting]) -> Document | list[Document] | None:
        """Returns None if the patch depends on what the resource holds, and that is not known."""
        if entry := resource_patches.list_entry(settings):
            if self.resource and value_at(self.resource, entry):
                return resource_patches.json_patch(settings, self.resource)
            if self.resource:
                self.notes.append(f"The resource has no {spelled(entry)}. Pick the entry that makes this workload.")
        elif settings and (self.resource or not any(setting.only_if_absent for setting in settings)):
            return resource_patches.merge_patch(settings)
        return None

    def _manifest(self, settings: Sequence[Setting]) -> Document:
        if not settings:
            return {name: self._wanted_at((name,)) for name in fields.TEMPLATE_FIELDS if self._changes((name,))}
        written = resource_patches.manifest(settings)
        metadata = {"name": self.target.name, "namespace": self.target.namespace, **written.pop("metadata", {})}
        return {"apiVersion": self.target.api_version, "kind": self.target.kind, "metadata": metadata, **written}

    def _verdict(self, basis: Basis, settings: Sequence[Setting]) -> list[str]:
        """Says how far the patch can be trusted."""
        kind = self.target.kind
        if basis is Basis.NOT_FOUND:
            cause = "could not be read" if self.schema is None else "has no field for this change"
            return [f"The schema of {kind} {cause}. Look for these settings in its operator's manual."]
        sentences = []
        if basis is Basis.GUESS:
            sentences.append(f"This is a guess: the schema of {kind} has these fields, but its operator is not known.")
        elif settings:
            sentences.append(f"These are the fields that {self.operator.title} reads.")
        if settings:
            sentences.append(_CHECKS[self.check].format(kind=kind))
        if self.left_out:
            names = ", ".join(dict.fromkeys(self.left_out))
            sentences.append(f"{kind} has no field for {names}. That is left out, so the preview may not hold.")
        return sentences


_CHECKS: Mapping[Check, str] = {
    Check.CHECKED: "Checked against the schema of {kind} in the cluster.",
    Check.PATH_ONLY: "The schema of {kind} in the cluster takes any content there, so only the path is checked.",
    Check.UNCHECKED: "Unchecked: the schema of {kind} could not be read.",
}
