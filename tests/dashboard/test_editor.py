import pytest

from dashboard.forms.policy import PolicyForm
from placement.models import Workload
from placement.services.mirroring import mutes

NO_RULE = "zones=all spread=off hosts=off max-unavailable=25%"
SOFT_IN_AB = "zones=a,b spread=soft max-skew=1 min-domains=2 hosts=off max-unavailable=25% scale-down=even"


def submitted(present, suggested="", **changes):
    workload = Workload(kind="Deployment", constraints=present)
    opened = PolicyForm(None, workload, ["a", "b", "c"], suggested)
    return PolicyForm({field.name: field.value() or "" for field in opened} | changes, workload, ["a", "b", "c"], "")


@pytest.mark.parametrize(
    ("present", "suggested", "changes", "line"),
    [
        (NO_RULE, "", {"zones": ["a", "b"]}, "zones=a,b"),
        (NO_RULE, "", {"zones": ["a"], "spread": "off"}, "zones=a spread=off"),
        (SOFT_IN_AB, "", {"max_skew": 2}, "max-skew=2"),
        (
            SOFT_IN_AB,
            "",
            {"zones": [], "min_domains": "", "scale_down": ""},
            "zones=all min-domains=unset scale-down=default",
        ),
        (SOFT_IN_AB, "spread=soft", {}, "spread=soft"),
        (SOFT_IN_AB, "zones=all tags=pool=db", {}, "tags=node.pool=db zones=all"),
        (
            NO_RULE,
            "spread=hard zone-anti-affinity=remove max-unavailable=1",
            {},
            "spread=hard zone-anti-affinity=remove max-unavailable=1",
        ),
    ],
)
def test_the_form_states_only_what_was_changed_or_suggested(present, suggested, changes, line):
    form = submitted(present, suggested, **changes)
    assert form.is_valid(), form.errors
    assert form.line() == line


def test_an_untouched_form_says_so():
    assert "present settings" in str(submitted(SOFT_IN_AB).non_field_errors())


def test_text_from_people_stays_text_and_a_bad_line_is_kept_for_correction(sign_in, imported, admin):
    mutes.mute(admin, Workload.objects.get(name="web"), "single-zone", "<script>alert(1)</script>")
    reply = sign_in().post("/clusters/prod/workloads/shop/Deployment/web/", {"constraints": 'zones="><i>'})
    page = reply.content.decode()
    assert (reply.status_code, "<script>alert" in page, '"><i>' in page) == (400, False, False)
    assert "&lt;script&gt;alert(1)" in page
    assert 'value="zones=&quot;&gt;&lt;i&gt;"' in page
    assert "is not a label value" in page
