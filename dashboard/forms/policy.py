"""The editor. Both forms end in a constraint line."""

from collections.abc import Sequence
from typing import Any

from django import forms

from dashboard.forms.base import Form
from placement.engine.cluster import labels
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.engine.constraints import line
from placement.engine.constraints.policy import PolicyError
from placement.models import Workload


def _entries(text: str) -> dict[str, str]:
    try:
        return line.to_entries(line.parse(text))
    except PolicyError:
        # A bad line in the address stays in the line form, which says what is wrong with it.
        return {}


def _word(label: str, help_text: str = "") -> forms.RegexField:
    errors = {"invalid": "Write this without spaces."}
    return forms.RegexField(
        r"^\S+$", label=label, required=False, help_text=help_text, strip=True, error_messages=errors
    )


def _choice(label: str, help_text: str = "", **choices: str) -> forms.ChoiceField:
    options = [("" if value == "unset" else value.replace("_", "-"), text) for value, text in choices.items()]
    return forms.ChoiceField(label=label, required=False, choices=options, help_text=help_text)


class LineForm(Form):
    constraints = forms.CharField(
        label="Constraint line",
        help_text="Keys that you leave out keep their present value.",
        widget=forms.TextInput(attrs={"placeholder": "zones=a,b spread=hard", "spellcheck": "false", "class": "mono"}),
    )

    def line(self) -> str:
        return str(self.cleaned_data["constraints"])


class PolicyForm(Form):
    zones = forms.MultipleChoiceField(
        label="Allowed zones",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="None ticked allows every zone.",
    )
    prefer_zones = forms.MultipleChoiceField(
        label="Preferred zones",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Tried first, never required.",
    )
    spread = _choice(
        "Spread across zones",
        unset="Not set (hard once you set zones)",
        hard="Hard: a pod waits rather than skew",
        soft="Soft: best effort",
        off="Off: no zone rule",
    )
    max_skew = forms.IntegerField(label="Largest difference (maxSkew)", required=False, min_value=1)
    hosts = _choice(
        "Spread across nodes",
        unset="Not set (soft with a new zone rule)",
        soft="Soft: best effort",
        hard="Hard: a pod waits rather than skew",
        anti_affinity="Prefer apart (anti-affinity)",
        off="Off: no host rule",
    )
    host_skew = forms.IntegerField(label="Largest difference between nodes", required=False, min_value=1)
    min_domains = forms.IntegerField(label="Fewest zones (minDomains)", required=False, min_value=1)
    topology_key = _word("Node label to spread on (topologyKey)", "Blank is the cluster's zone label.")
    zone_anti_affinity = _choice("Zone anti-affinity (one pod a zone)", unset="Keep, if there is one", remove="Remove")
    max_unavailable = _word("Pods down during a rollout (maxUnavailable)", "A number or a percentage.")
    scale_down = _choice("Scale-down", "Restarts nothing.", unset="Kubernetes' order", even="Keep zones even")
    regions = forms.MultipleChoiceField(
        label="Allowed regions",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="None ticked allows every region.",
    )
    expose_zone = _choice(
        "Tell pods their zone", "In /etc/zonewise/zone, through an init container.", unset="No", on="Yes"
    )
    opened_with = forms.CharField(required=False, widget=forms.HiddenInput)
    suggested = forms.CharField(required=False, widget=forms.HiddenInput)

    # What a control means when it is emptied. The others then keep their present value.
    _CLEARED = {**line.NOTHING, "scale-down": "default", "expose-zone": "off", "topology-key": labels.ZONE}

    def __init__(
        self, data: Any, workload: Workload, zones: list[str], suggested: str, regions: Sequence[str] = ()
    ) -> None:
        shown = self._shown(_entries(workload.constraints)) | _entries(suggested)
        initial: dict[str, Any] = {
            key.replace("-", "_"): value
            for key, value in shown.items()
            if value != self._CLEARED.get(key) or key == "topology-key"
        }
        options = {"zones": zones, "prefer_zones": zones, "regions": regions}
        for name in options:
            initial[name] = initial[name].split(",") if name in initial else []
        super().__init__(data, initial=initial | {"opened_with": workload.constraints, "suggested": suggested})
        for name, known in options.items():
            self.fields[name].choices = [(each, each) for each in sorted({*known, *initial[name]})]  # type: ignore[attr-defined]
        if workload.kind != DEPLOYMENT:
            del self.fields["scale_down"]

    @staticmethod
    def _shown(present: dict[str, str]) -> dict[str, str]:
        """With no rule yet, the controls stay unset, so that choosing zones brings the default rules with it."""
        return {key: value for key, value in present.items() if value != "off" or present.get("spread") != "off"}

    def main_fields(self) -> list[forms.BoundField]:
        return self.visible_fields()[:6]

    def further_fields(self) -> list[forms.BoundField]:
        return self.visible_fields()[6:]

    def further_fields_matter(self) -> bool:
        suggested = {key.replace("-", "_") for key in _entries(self["suggested"].value() or "")}
        return any(field.errors or field.name in suggested for field in self.further_fields())

    def clean(self) -> None:
        if not self.errors and not self.line():
            raise forms.ValidationError("These are the workload's present settings. Change one, or choose a preset.")

    def line(self) -> str:
        """Only what was changed or suggested: restating a rule rewrites it, and that restarts pods."""
        opened, suggested = (
            self._shown(_entries(self.cleaned_data["opened_with"])),
            _entries(self.cleaned_data["suggested"]),
        )
        edit = {key: value for key, value in suggested.items() if key.replace("-", "_") not in self.fields}
        for field in self.visible_fields():
            key, value = field.name.replace("_", "-"), self.cleaned_data[field.name]
            text = ",".join(value) if isinstance(value, list) else str(value or "")
            before = opened.get(key, self._CLEARED.get(key, ""))
            if (text := text or self._CLEARED.get(key, "")) and (text != before or key in suggested):
                edit[key] = text
        return " ".join(f"{key}={value}" for key, value in edit.items())
