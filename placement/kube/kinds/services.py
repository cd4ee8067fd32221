"""Services: the selector tells which workloads serve together, and the routing where their requests go."""

from msgspec import field

from placement.engine.cluster import labels, objects, selectors
from placement.engine.cluster.objects import Routing
from placement.kube import wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered

_PREFERENCES = (Routing.PREFER_CLOSE, Routing.PREFER_SAME_ZONE, Routing.PREFER_SAME_NODE)


@numbered(
    selector=2,
    cluster_ip=3,
    type=4,
    external_traffic_policy=11,
    publish_not_ready_addresses=13,
    internal_traffic_policy=22,
    traffic_distribution=23,
)
class ServiceSpec(wire.Wire, frozen=True):
    selector: dict[str, str] | None = None
    type: str | None = None
    cluster_ip: str | None = field(default=None, name="clusterIP")
    traffic_distribution: str | None = None
    internal_traffic_policy: str | None = None
    external_traffic_policy: str | None = None
    publish_not_ready_addresses: bool | None = None


@numbered(spec=2)
class Service(wire.Object, frozen=True):
    spec: ServiceSpec = ServiceSpec()


def _routing(spec: ServiceSpec, annotations: dict[str, str]) -> Routing:
    """Returns the one that prevails for callers inside the cluster, if they have any."""
    # The API server refuses a Service on which the two differ.
    mode = annotations.get(labels.LEGACY_TOPOLOGY_MODE, annotations.get(labels.TOPOLOGY_MODE, ""))
    if spec.internal_traffic_policy == "Local":
        return Routing.LOCAL
    if mode in ("Auto", "auto"):
        return Routing.AUTO
    if spec.traffic_distribution:
        return Routing(spec.traffic_distribution) if spec.traffic_distribution in _PREFERENCES else Routing.OTHER
    if "/" in mode:
        return Routing.OTHER
    return Routing.EXTERNAL_LOCAL if spec.external_traffic_policy == "Local" else Routing.NONE


def service(source: Service) -> objects.Service:
    spec, annotations = source.spec, source.metadata.annotations or {}
    headless, is_alias = spec.cluster_ip == "None", spec.type == "ExternalName"
    # Unlike other empty selectors, a Service's selects no pod.
    selector = selectors.equal_to(spec.selector) if spec.selector else None
    return objects.Service(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        selector=selector,
        routing=Routing.NONE if headless or is_alias else _routing(spec, annotations),
        headless=headless,
        external_local=spec.external_traffic_policy == "Local",
        serves_unready=bool(spec.publish_not_ready_addresses),
        caller=annotations.get(labels.CALLER, "").strip(),
        is_alias=is_alias,
    )


RESOURCE = Resource(
    field="services",
    kind="Service",
    api_version="v1",
    plural="services",
    wire_type=Service,
    convert=service,
    optional=True,
    needed_for="traffic, and whether workloads share a spread rule on purpose",
    rarely_needed=True,
)
