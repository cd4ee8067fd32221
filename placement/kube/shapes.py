"""The forms that values in Kubernetes' JSON must have. The API server vouches for few of them in a custom kind.

The annotations `Shaped` and `Checked` cost nothing while decoding. They tell `faults` what a converter demands of a
field, so that it can name the one at fault.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from placement.engine.cluster.rules import PREFERRED, REQUIRED, Natural
from placement.kube.numbering import numbered

LONGEST_NAME = 253
LONGEST_NAMESPACE = 63
_LONGEST_PERCENTAGE = 10
_DECIMAL_POWERS = {"n": -3, "u": -2, "m": -1, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}
_UNITS = {suffix: Decimal(1000) ** power for suffix, power in _DECIMAL_POWERS.items()}
_UNITS |= {f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)}


@dataclass(frozen=True)
class Shaped:
    """Marks JSON that is kept as it came, so that it can be sent back whole, but must fit this type."""

    shape: Any


@dataclass(frozen=True)
class Checked:
    """Marks a value that a converter passes to this function, which raises ValueError if it is malformed."""

    check: Callable[[Any], object]


def require(value: object, shape: Any) -> None:
    """Raises msgspec's ValidationError unless the JSON value is absent or fits the shape."""
    if value is not None:
        msgspec.convert(value, shape)


def quantity(text: str | float) -> Decimal:
    """The Kubernetes client reads these too, but importing it costs every process a quarter of a second."""
    written = str(text)
    suffix = written[-2:] if written.endswith("i") else written[-1:]
    with suppress(ValueError, ArithmeticError):
        number = Decimal(written.removesuffix(suffix)) * _UNITS[suffix] if suffix in _UNITS else Decimal(written)
        if math.isfinite(number) and number >= 0:
            return number
    raise ValueError(f"{text!r:.40} is not a quantity, such as 250m or 512Mi")


def check_amount(amount: int | str | None) -> None:
    """Raises ValueError unless it is a number or a whole percentage."""
    if isinstance(amount, str) and not (amount.removesuffix("%").isdecimal() and len(amount) <= _LONGEST_PERCENTAGE):
        raise ValueError(f"{amount!r:.40} is neither a number nor a percentage without decimals")


Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Generation = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Amount = Annotated[Natural | str, Checked(check_amount)]
Quantity = Annotated[str | int | float, Checked(quantity)]
# The mirror's columns are as long as these.
Name = Annotated[str, Meta(max_length=LONGEST_NAME)]
NamespaceName = Annotated[str, Meta(max_length=LONGEST_NAMESPACE)]
LabelValue = Annotated[str, Meta(max_length=63)]
Labels = dict[str, LabelValue]
# An owner's kind and name become part of an address, and the API server takes any text for them.
OwnerKind = Annotated[str, Meta(max_length=63, pattern=r"^[^/]+$")]
OwnerName = Annotated[str, Meta(max_length=LONGEST_NAME, pattern=r"^[^/]+$")]
_Weight = Annotated[int, Meta(ge=1, le=100)]


class Shape(Struct, rename="camel", frozen=True, gc=False):
    pass


@numbered(key=1, operator=2, values=3)
class LabelRequirement(Shape, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] | None = None


@numbered(match_labels=1, match_expressions=2)
class LabelSelector(Shape, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: list[LabelRequirement] | None = None


@numbered(key=1, operator=2, values=3)
class NodeRequirement(Shape, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] | None = None


@numbered(match_expressions=1, match_fields=2)
class NodeTerm(Shape, frozen=True):
    match_expressions: list[NodeRequirement] | None = None
    match_fields: list[NodeRequirement] | None = None


@numbered(node_selector_terms=1)
class NodeSelector(Shape, frozen=True):
    node_selector_terms: list[NodeTerm] | None = None


@numbered(weight=1, preference=2)
class PreferredNodes(Shape, frozen=True):
    weight: _Weight
    preference: NodeTerm


@numbered(required=1, preferred=2)
class NodeAffinity(Shape, frozen=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: list[PreferredNodes] | None = field(default=None, name=PREFERRED)


@numbered(
    label_selector=1, namespaces=2, topology_key=3, namespace_selector=4, match_label_keys=5, mismatch_label_keys=6
)
class PodTerm(Shape, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


@numbered(weight=1, pod_affinity_term=2)
class PreferredPods(Shape, frozen=True):
    weight: _Weight
    pod_affinity_term: PodTerm


@numbered(required=1, preferred=2)
class PodAffinity(Shape, frozen=True):
    required: list[PodTerm] | None = field(default=None, name=REQUIRED)
    preferred: list[PreferredPods] | None = field(default=None, name=PREFERRED)


@numbered(node_affinity=1, pod_affinity=2, pod_anti_affinity=3)
class Affinity(Shape, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


@numbered(
    max_skew=1,
    topology_key=2,
    when_unsatisfiable=3,
    label_selector=4,
    min_domains=5,
    node_affinity_policy=6,
    node_taints_policy=7,
    match_label_keys=8,
)
class SpreadConstraint(Shape, frozen=True):
    topology_key: str
    max_skew: Annotated[int, Meta(ge=1, le=2**31 - 1)]
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Natural | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None
    match_label_keys: list[str] | None = None
