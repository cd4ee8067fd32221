"""The editor. Both forms end in a constraint line."""

from collections.abc import Sequence
from typing import Any

from django import forms

from dashboard.forms.base import Form
from placement.engine.cluster import kinds, labels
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
    field_for_the_rest = "constraints"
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
        initial: dict[str, Any] = {}
        for key, value in shown.items():
            # A value that an empty control stands for is shown as empty, except that the zone label is spelled out.
            if value != self._CLEARED.get(key) or key == "topology-key":
                initial[key.replace("-", "_")] = value
        options = {"zones": zones, "prefer_zones": zones, "regions": regions}
        for name in options:
            initial[name] = initial[name].split(",") if name in initial else []
        super().__init__(data, initial=initial | {"opened_with": workload.constraints, "suggested": suggested})
        for name, known in options.items():
            choices = sorted({*known, *initial[name]})
            self.fields[name].choices = [(choice, choice) for choice in choices]  # type: ignore[attr-defined]
        if not kinds.of(workload.kind).scales_down_by_cost:
            del self.fields["scale_down"]

    @staticmethod
    def _shown(present: dict[str, str]) -> dict[str, str]:
        """Returns the entries that the controls open with.

        With no zone rule yet, those that are off stay unset, so that choosing zones brings the default rules with it.
        """
        if present.get("spread") != "off":
            return present
        return {key: value for key, value in present.items() if value != "off"}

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
        """Returns only what was changed or suggested, since restating a rule rewrites it and restarts pods."""
        opened = self._shown(_entries(self.cleaned_data["opened_with"]))
        suggested = _entries(self.cleaned_data["suggested"])
        # A suggestion for which the form has no control is passed on as it is.
        edit = {key: value for key, value in suggested.items() if key.replace("-", "_") not in self.fields}
        for field in self.visible_fields():
            key = field.name.replace("_", "-")
            cleared = self._CLEARED.get(key, "")
            chosen = self._text_of(field.name) or cleared
            is_changed = chosen != opened.get(key, cleared)
            if chosen and (is_changed or key in suggested):
                edit[key] = chosen
        return " ".join(f"{key}={value}" for key, value in edit.items())

    def _text_of(self, name: str) -> str:
        value = self.cleaned_data[name]
        return ",".join(value) if isinstance(value, list) else str(value or "")
