"""What an operator wants of a workload's placement. The line, the form and the API all edit this value."""

from typing import Literal

from msgspec.structs import asdict, replace

from placement.engine.cluster.rules import Value
from placement.engine.cluster.selectors import Selector

SpreadMode = Literal["hard", "soft", "off"]
HostMode = Literal["soft", "hard", "anti-affinity", "off"]


class PolicyError(ValueError):
    """A policy that cannot be read or written. `key` is the constraint key at fault, if one is."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class TermTags(Value, frozen=True):
    """One required pod affinity or anti-affinity term. With no selector, it is about the workload's own pods."""

    selector: Selector = ()
    topology_key: str | None = None


class Policy(Value, frozen=True):
    """The settings to give a workload, in which None keeps the present value.

    An empty tuple, or 0 for `min_domains`, lifts the setting.
    """

    zones: tuple[str, ...] | None = None
    regions: tuple[str, ...] | None = None
    prefer_zones: tuple[str, ...] | None = None
    spread: SpreadMode | None = None
    max_skew: int | None = None
    min_domains: int | None = None
    topology_key: str | None = None
    hosts: HostMode | None = None
    host_skew: int | None = None
    zone_anti_affinity: Literal["keep", "remove"] | None = None
    max_unavailable: int | str | None = None
    scale_down: Literal["even", "default"] | None = None
    expose_zone: Literal["on", "off"] | None = None
    expose_zone_image: str | None = None
    node_tags: Selector | None = None
    pod_tags: TermTags | None = None
    anti_pod_tags: TermTags | None = None

    @property
    def concerns_zone_rule(self) -> bool:
        stated = (self.zones, self.regions, self.prefer_zones, self.spread, self.max_skew, self.min_domains)
        return any(value is not None for value in (*stated, self.topology_key))

    def overlaid(self, other: "Policy") -> "Policy":
        """Returns this policy with every setting that the other one states put in its place."""
        return replace(self, **{name: value for name, value in asdict(other).items() if value is not None})


class Preset(Value, frozen=True):
    title: str
    summary: str
    policy: Policy


PRESETS = (
    Preset(
        "Even",
        "Zones never differ by more than one pod. A pod waits rather than break that.",
        Policy(spread="hard", max_skew=1),
    ),
    Preset(
        "Best effort",
        "Aims for even zones but always places the pod. Safe on a one-zone cluster.",
        Policy(spread="soft", max_skew=1),
    ),
    Preset(
        "Zones and hosts",
        "Loosely even across zones, and across nodes as well.",
        Policy(spread="soft", max_skew=2, hosts="soft", host_skew=1),
    ),
)
