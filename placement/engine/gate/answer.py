"""What the gate says. Commands, the API and the page all show these values."""

from enum import StrEnum

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.rules import Document, Value
from placement.engine.findings.subject import CODES as FINDING_CODES
from placement.engine.findings.subject import Severity
from placement.engine.traffic.answer import LoadChange


class GateCode(StrEnum):
    """The regressions that are no finding."""

    STRANDS_PODS = "strands-pods"
    ROLLOUT_UNKNOWN = "rollout-unknown"
    OBJECTIVE_UNKNOWN = "objective-unknown"
    OBJECTIVE_WEAKENED = "objective-weakened"
    OBJECTIVE_REMOVED = "objective-removed"
    # Stands for any regression of another workload than the manifest's own.
    HARMS_OTHERS = "harms-others"


CODES = (*FINDING_CODES, *(code.value for code in GateCode))


class TriedFix(Value, frozen=True, omit_defaults=False):
    description: str
    # The fields to put into the manifest, each whole. Null is a field to take out.
    patch: Document
    yaml: str = ""


class Improvement(Value, frozen=True, omit_defaults=False):
    kind: str
    namespace: str
    name: str
    code: str
    message: str

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)


class Regression(Improvement, frozen=True, omit_defaults=False):
    severity: Severity
    # The manifest that brings it about, which may be another object's.
    file: str
    line: int
    source: str = ""
    caused_by: str = ""
    detail: str = ""
    # False if ties and timing decide where the pods land, and this is the worst of the likely ends.
    certain: bool = True
    fix: TriedFix | None = None
    # What to do where no fix has stood the trial.
    advice: str = ""
    # Why it does not count, if it is muted, exempt or accepted.
    excuse: str = ""


class Answer(Value, frozen=True, omit_defaults=False):
    passed: bool
    # Such as "cluster prod".
    against: str
    # How many workloads the input holds, and how many objects of any kind it changes.
    workloads: int
    changed: int
    regressions: list[Regression] = []
    # Those that are less severe than what fails the gate, and those that have an excuse.
    minor: list[Regression] = []
    accepted: list[Regression] = []
    improvements: list[Improvement] = []
    notes: list[str] = []
    # The Services that are routed by zone, and whose load changes.
    traffic: list[LoadChange] = []

    @property
    def headline(self) -> str:
        if self.regressions:
            harmed = wording.plural(len({regression.key for regression in self.regressions}), "workload")
            return f"Fails: {wording.plural(len(self.regressions), 'regression')} in {harmed}, against {self.against}."
        if not self.passed:
            return f"Fails: the data of {self.against} is stale, so no change can be vouched for."
        if not self.workloads and not self.changed:
            return "Nothing to judge: the input holds no workload."
        changes = f"{wording.plural(self.changed, 'object')} changed" if self.changed else "nothing changes"
        return f"Passes: no regression against {self.against} ({changes})."
