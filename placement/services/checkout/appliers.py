"""The Flux Kustomizations and Argo CD Applications that apply a folder, and so say in which namespace it lands."""

from collections.abc import Iterator
from dataclasses import dataclass

from placement.engine.cluster.rules import Document
from placement.services.checkout.trees import at, list_at

GROUPS = ("kustomize.toolkit.fluxcd.io", "argoproj.io")


@dataclass(frozen=True)
class Applier:
    title: str
    # From the top of the repository.
    path: str
    namespace: str
    # Flux puts every object in its target namespace, and Argo CD only those that name none.
    overrides_namespace: bool
    # Whether it changes the objects further, with patches or substitutions.
    changes_objects: bool

    def namespace_of(self, manifest: Document) -> str:
        """Blank if neither of the two says."""
        own = str(at(manifest, ("metadata", "namespace")) or "")
        return (self.namespace or own) if self.overrides_namespace else (own or self.namespace)


def declared_in(document: Document) -> Iterator[Applier]:
    group_and_kind = (str(document.get("apiVersion")).partition("/")[0], document.get("kind"))
    title = f"{document.get('kind')} {at(document, ('metadata', 'name'))}"
    spec = document.get("spec")
    if group_and_kind == (GROUPS[0], "Kustomization"):
        changes = any(at(spec, (name,)) for name in ("patches", "components", "postBuild"))
        yield Applier(title, str(at(spec, ("path",)) or "."), str(at(spec, ("targetNamespace",)) or ""), True, changes)
    elif group_and_kind == (GROUPS[1], "Application"):
        for source in list_at(spec, ("sources",)) or [at(spec, ("source",))]:
            forced = at(source, ("kustomize", "namespace"))
            namespace = str(forced or at(spec, ("destination", "namespace")) or "")
            changes = any(at(source, ("kustomize", name)) for name in ("patches", "components", "commonLabels"))
            if path := at(source, ("path",)):
                yield Applier(title, str(path), namespace, bool(forced), changes)
