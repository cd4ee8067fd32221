"""An edit or a plan that would break a met objective says so first."""

from io import StringIO

from django.core.management import call_command

from placement.engine.cluster.objects import Key
from placement.engine.scheduler.state import ClusterState
from placement.models import Plan
from placement.services.editing import previews
from placement.services.fleet.drafts import BatchDraft
from placement.services.mirroring import mirror as stored
from tests.support.judging import at_rest, requiring
from tests.support.snapshots import NS, deployment, moved, nodes

HEADING = "This breaks an objective that is met now"


def printed(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output, stderr=output)
    return output.getvalue()


def test_a_preview_leads_with_it(mirror, admin, sign_in):
    cluster = mirror(*nodes(), *deployment("a1 b1 c1"))
    preview = previews.preview_edit(admin, cluster, Key(NS, "Deployment", "web"), "zones=a")
    client = sign_in()
    reply = client.get(f"/api/v1/previews/{preview.pk}/").json()
    assert [warning["code"] for warning in reply["warnings"]][:2] == ["breaks-objective", "single-zone"]
    (change,) = reply["objectives"]["changes"]
    assert (change["before"]["left"], change["after"]["left"], change["after"]["result"]) == (2, 0, "fail")
    page = client.get(f"/previews/{preview.pk}/").text
    assert page.index(HEADING) < page.index("will restart") < page.index("0 left, needs 1")
    text = printed("apply", "deploy/web", "-n", NS, "--constraints", "zones=a", "--dry-run")
    assert text.index("breaks-objective") < text.index("spec:")
    assert "pass (2 left, needs 1) -> fail (0 left, needs 1; too-few-left)" in text


def test_a_drain_leads_with_it(mirror, sign_in):
    mirror(*nodes(), *at_rest(requiring("keep=majority", deployment("a1 b1 c1"))))
    text = printed("drain", "c", "--dry-run")
    assert f"Warning: breaks-objective: It would break the objective of {NS}/deployment/web" in text
    client, plan = sign_in(), Plan.objects.get()
    assert HEADING in client.get(f"/plans/{plan.pk}/").text
    assert client.get(f"/api/v1/plans/{plan.pk}/").json()["objectives"]["changes"][0]["after"]["result"] == "fail"


def test_a_batch_is_judged_as_a_whole_and_unattended_breaks_nothing(mirror, admin):
    """Either DNS Deployment may go to zone a, but not both."""
    objects = deployment("a1 b1 c1")
    for name in ("one", "two"):
        dns = deployment("a1 b1", name=name, pod_labels={"k8s-app": "kube-dns"})
        objects += moved(requiring("keep=0", dns), "kube-system")
    cluster = mirror(*nodes(), *objects)

    def drafted(**how):
        draft = BatchDraft(admin, cluster, ClusterState(stored.load(cluster)), **how)
        for name in ("one", "two"):
            draft.add(Key("kube-system", "Deployment", name), "zones=a", reason_if_unchanged="")
        return draft

    assert [len(preview.objectives["warnings"]) for preview in drafted().ready] == [0, 1]
    unattended = drafted(unattended=True)
    assert [preview.name for preview in unattended.ready] == ["one"]
    assert [(skip.name, skip.code) for skip in unattended.skipped] == [("two", "refused")]
