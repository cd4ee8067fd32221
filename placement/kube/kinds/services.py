"""Services, of which only the selector matters: it tells which workloads serve together."""

from placement.engine.cluster import objects, selectors
from placement.kube import wire
from placement.kube.mirrored import Resource


class ServiceSpec(wire.Wire, frozen=True):
    selector: dict[str, str] | None = None


class Service(wire.Object, frozen=True):
    spec: ServiceSpec = ServiceSpec()


def service(source: Service) -> objects.Service:
    # Unlike other empty selectors, a Service's selects no pod.
    selector = selectors.equal_to(source.spec.selector) if source.spec.selector else None
    return objects.Service(source.metadata.namespace, source.metadata.name, selector)


RESOURCE = Resource(
    field="services",
    kind="Service",
    api_version="v1",
    plural="services",
    wire_type=Service,
    convert=service,
    optional=True,
    needed_for="whether workloads share a spread rule on purpose",
    rarely_needed=True,
)
