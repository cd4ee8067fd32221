"""The flags of kube-controller-manager that time an outage. No API gives them, so an admin states those that differ."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.cluster.declared import NodeController
from placement.services.base.errors import Invalid

_NUMBER = r"[0-9]*\.?[0-9]+"
_UNIT_SECONDS = {"h": 3600, "ms": 0.001, "m": 60, "s": 1}
_PART_OF_DURATION = rf"({_NUMBER})({'|'.join(_UNIT_SECONDS)})"
_LONGEST_TEXT = 30
_SLOWEST_RATE = 0.0001


class Flag(NamedTuple):
    # The field of NodeController.
    name: str
    means: str
    unit: str
    least: float
    most: float

    @property
    def spelled(self) -> str:
        """As kube-controller-manager takes it."""
        return "--" + self.name.replace("_", "-")

    @property
    def default(self) -> float | None:
        value: float | None = getattr(NodeController(), self.name)
        return value

    @property
    def default_in_words(self) -> str:
        return "50, or 40 before Kubernetes 1.32" if self.default is None else f"{self.default:g}"


SECONDS, RATE, SHARE, NODES = "seconds", "nodes a second", "a share", "a whole number of nodes"
FLAGS = (
    Flag("node_monitor_grace_period", "Seconds of silence after which a node counts as down", SECONDS, 1, 86400),
    Flag("node_monitor_period", "Seconds between the controller's looks at the nodes", SECONDS, 0.1, 3600),
    Flag("node_eviction_rate", "Nodes a second whose pods are evicted, in each zone", RATE, 0, 1000),
    Flag("secondary_node_eviction_rate", "That rate in a large zone that is unhealthy", RATE, 0, 1000),
    Flag("unhealthy_zone_threshold", "The share of its nodes that are down when a zone is unhealthy", SHARE, 0, 1),
    Flag("large_cluster_size_threshold", "A zone of more nodes than this is large", NODES, 0, 100_000),
)
_FLAGS_BY_NAME = {flag.name: flag for flag in FLAGS}


def changed(stored: Mapping[str, float], changes: Mapping[str, float | str | None]) -> dict[str, float]:
    """Returns the flags that differ from the defaults after these changes. None, a blank or "default" resets one."""
    flags = dict(stored)
    for name, given in changes.items():
        if name not in _FLAGS_BY_NAME:
            hint = wording.did_you_mean(name, _FLAGS_BY_NAME)
            raise Invalid(f"{name[:60]!r} is not a flag of the node controller.{hint}", "node_controller")
        flag = _FLAGS_BY_NAME[name]
        value = _from_text(flag, given) if isinstance(given, str) else given
        if value is None or value == flag.default:
            flags.pop(name, None)
        else:
            flags[name] = _checked(flag, value)
    return flags


def _from_text(flag: Flag, typed: str) -> float | None:
    """Reads a number or, for a time, also a duration as the controller's command line has it, such as 1m30s."""
    text = typed.strip().lower()
    if text in ("", "default"):
        return None
    if len(text) <= _LONGEST_TEXT:
        if re.fullmatch(_NUMBER, text):
            return float(text)
        if flag.unit == SECONDS and re.fullmatch(f"(?:{_PART_OF_DURATION})+", text):
            return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in re.findall(_PART_OF_DURATION, text))
    raise _refusal(flag, repr(typed[:_LONGEST_TEXT]))


def _checked(flag: Flag, value: float) -> float:
    if not flag.least <= value <= flag.most or (flag.unit == NODES and value != int(value)):
        raise _refusal(flag, f"{value:g}")
    if flag.unit == RATE and 0 < value < _SLOWEST_RATE:
        raise Invalid(f"{flag.spelled} takes 0, or at least {_SLOWEST_RATE}.", "node_controller", flag.name)
    return int(value) if value == int(value) else value


def _refusal(flag: Flag, given: str) -> Invalid:
    message = f"{flag.spelled} takes {flag.unit} from {flag.least:g} to {flag.most:g}, not {given}."
    return Invalid(message, "node_controller", flag.name)
