"""What is told, when and how often: from a real cluster to receivers on loopback."""

import json
import logging
from contextlib import closing
from datetime import timedelta

import pytest
from apprise.plugins.slack import NotifySlack
from django.db.models import F
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.models import Alert, Finding, Job, Notification
from placement.models import AlertCursor as Watch
from placement.sandbox import manifests as m
from placement.sandbox.processes import free_port, wait_for
from placement.sandbox.stand_ins import START_DELAY
from placement.services.base import jobs
from placement.services.editing import applying, previews
from placement.services.mirroring import mutes, sync
from placement.services.monitoring import alerts, notifications, tallies
from placement.services.worker import runner
from tests.support.inboxes import Mailbox, Webhook
from tests.support.product import http


def notify():
    tallies.count_ended_jobs()
    alerts.look_at_findings()
    for label in notifications.due_destinations():
        notifications.deliver(label)


def minutes_pass(count):
    earlier = timedelta(minutes=count)
    Alert.objects.update(since=F("since") - earlier, absent_since=F("absent_since") - earlier)


@pytest.fixture
def poll(cluster, webhook):
    """Returns the titles that a poll brings, some minutes after the last."""

    def after(minutes=0):
        known = len(webhook.titles)
        minutes_pass(minutes)
        sync.fresh(cluster)
        notify()
        return webhook.titles[known:]

    return after


def scale(world, key, replicas):
    world.sandbox.scale(key.kind, key.namespace, key.name, replicas)
    world.settle(key)


def test_a_finding_is_told_once_when_it_has_lasted_and_once_when_it_has_stayed_away(world, poll, webhook):
    world.nodes("ab", 1)
    web = world.deploy("web", 2, affinity=m.in_zones("a"))
    assert poll() == poll(10) == []
    scale(world, web, 0)
    assert poll() == []
    scale(world, web, 2)
    assert poll() == poll(10) == [], "The time starts again after a break."
    assert poll(5) == [f"test: {web} misses its objective"]
    told = webhook.messages[0]
    assert (told["type"], "All 2 pods are in a." in told["message"]) == ("failure", True)
    assert told["message"].endswith(f"https://zonewise.example.com/clusters/test/workloads/{world.ns}/Deployment/web/")

    for replicas in (2, 0, 2):
        scale(world, web, replicas)
        assert poll(60) == [], "Neither a reminder nor a flicker is news."
    scale(world, web, 0)
    assert (poll(), poll(1), poll(60)) == ([], [f"test: {web} no longer misses its objective"], [])
    assert "as it is scaled to zero" in webhook.messages[1]["message"]


def test_a_rollouts_passing_skew_is_never_told_and_its_failing_objective_only_when_stuck(
    world, poll, settings, webhook
):
    settings.NOTIFY_AFTER_SECONDS = 0
    world.nodes("ab", 1)
    surging = {"strategy": {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}}
    web = world.deploy("web", 2, rules=[m.spread("web", hard=False)], spec=surging)
    db = world.stateful("db", 2, rules=[m.spread("db", hard=False)])
    assert poll() == []

    def roll(start_delay):
        for key in (web, db):
            template = {"metadata": {"annotations": {START_DELAY: start_delay}}}
            world.api.patch(key.kind, key.namespace, key.name, {"spec": {"template": template}})

    # The one pod that the StatefulSet replaces first is made to land beside the other.
    crowded, spared = (world.api.get("Pod", world.ns, f"db-{n}")["spec"]["nodeName"][0] for n in range(2))
    with world.sandbox.scheduler_held():
        world.sandbox.cordon([f"{spared}1"])
        roll("inf")
    skewed = {crowded: 3, spared: 1}, {crowded: 2}
    wait_for(lambda: (world.zones(web), world.zones(db)) == skewed, "the new pods")
    world.sandbox.cordon([f"{spared}1"], False)
    assert poll() == poll(9) == []
    assert (poll(1), poll(60)) == ([f"test: {db} misses its objective"], [])
    assert "single-zone" not in webhook.messages[0]["message"]
    found = set(Finding.objects.values_list("workload__name", "code", "severity"))
    assert found >= {("web", "skew-exceeded", "info"), ("db", "single-zone", "critical")}

    roll(None)
    # A StatefulSet waits for ever on a pod that never starts, and must know its template before that one goes.
    wait_for(lambda: world.get(db)["status"]["observedGeneration"] == 3, "the controller")
    world.api.delete("Pod", world.ns, "db-1")
    for key in (web, db):
        world.settle(key)
    assert (world.zones(web), world.zones(db)) == ({"a": 1, "b": 1}, {"a": 1, "b": 1})
    assert poll() == [f"test: {db} no longer misses its objective"]


def test_findings_share_a_message_and_muted_or_unseen_time_does_not_count(world, cluster, poll, admin, webhook):
    world.nodes("ab", 1)
    keys = [world.deploy(name, 2, affinity=m.in_zones("a")) for name in ("api", "web", "muted")]
    poll()
    for finding in Finding.objects.filter(workload__name="muted"):
        mutes.mute(admin, finding.workload, finding.code, "known")
    Watch.objects.update(synced_at=F("synced_at") - timedelta(hours=1))
    assert poll(60) == [], "Nobody saw whether the findings lasted through that hour."
    assert poll(15) == ["test: 2 workloads miss their objectives"]
    assert [str(key) in webhook.messages[0]["message"] for key in keys] == [True, True, False]
    for key in keys:
        world.api.delete(key.kind, key.namespace, key.name)
    wait_for(lambda: not world.api.items("ReplicaSet") and not world.api.items("Pod"), "the pods to go")
    assert (poll(), poll(1)) == ([], ["test: 2 workloads no longer miss their objectives"])
    assert webhook.messages[1]["message"].count("objective-missed (cleared)\nThe workload no longer exists.") == 2


def test_a_failed_job_is_told_once_and_one_that_succeeds_is_not(world, cluster, poll, admin, webhook, settings):
    settings.NOTIFY_SEVERITY = "critical"
    world.nodes("a", 1)
    web = world.deploy("web", 2)
    runner.run(applying.start(admin, previews.preview_edit(admin, cluster, web, "max-unavailable=1")).pk)
    job = applying.start(admin, previews.preview_edit(admin, cluster, web, "max-unavailable=2"))
    world.patch_pod_spec(web, affinity=m.in_zones("a"))
    world.settle(web)
    runner.run(job.pk)
    assert (poll(), poll(60)) == ([f"test: job {job.pk} failed, apply of {web}"], [f"test: {web} misses its objective"])
    assert "(warning)" not in webhook.messages[1]["message"]
    assert "Someone changed the placement" in webhook.messages[0]["message"]
    assert Finding.objects.filter(severity="warning").exists()


def test_messages_wait_in_order_for_a_destination_that_is_down_and_delay_no_other(transactional_db, webhook, settings):
    with closing(Webhook()) as healthy:
        settings.NOTIFY_URLS += f", {healthy.url}/?key=value"
        webhook.status = 503
        for title in ("first", "second"):
            notifications.queue("info", title, "text")
        notify()
    assert (healthy.titles, healthy.paths[0], webhook.titles) == (["first", "second"], "/?key=value", [])
    first, second = Notification.objects.filter(destination="Webhook").order_by("pk")
    assert (first.attempts >= 1, "503" in first.error, second.attempts) == (True, True, 0)
    assert first.next_attempt_at > first.created_at + timedelta(seconds=4)
    webhook.status = 200
    Notification.objects.update(next_attempt_at=timezone.now())
    notify()
    notify()
    assert webhook.titles == ["first", "second"]

    notifications.queue("info", "too old", "text")
    Notification.objects.filter(title="too old").update(created_at=timezone.now() - timedelta(days=1))
    notify()
    assert set(Notification.objects.filter(title="too old").values_list("state", "attempts")) == {("failed", 0)}


def test_text_stays_text_in_slack_and_in_mail(transactional_db, webhook, admin, settings, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", webhook.url)
    hostile = "<!channel> @here <a href=x>[a](b)\r\nBcc: eve@example.com"
    with closing(Mailbox()) as mailbox:
        settings.NOTIFY_URLS = f"https://hooks.slack.com/services/T000/B000/secret {mailbox.url}"
        job = jobs.create(admin, "apply", "prod", Key("shop", "Deployment", hostile), {})
        Job.objects.update(state="failed", message=hostile, finished_at=timezone.now())
        notify()
    assert webhook.paths == ["/T000/B000/secret"]
    sent = json.dumps(webhook.messages)
    assert f"job {job.pk} failed" in sent
    assert [each for each in ("<!channel", "@here", "<a ", "](") if each in sent] == []
    assert [each["To"] for each in mailbox.messages] == ["a@example.com", "b@example.com"]
    mail = mailbox.messages[0]
    assert (mail["Subject"].startswith(f"prod: job {job.pk} failed"), mail["Bcc"]) == (True, None)
    assert "<a " not in "".join(part.get_content() for part in mail.walk() if not part.is_multipart())


def test_the_test_message_says_how_each_destination_fared_and_quotes_no_address(sign_in, webhook, settings, caplog):
    caplog.set_level(logging.DEBUG, "placement")
    secret, closed = webhook.secret, f"127.0.0.1:{free_port()}"
    settings.NOTIFY_URLS += (
        f" http://{closed}/{secret} mailto://me:{secret}@{closed}?from=a@example.com slak://{secret}"
    )
    client = sign_in()
    page = client.post("/notifications/test/", follow=True).text
    assert ("taken by: Webhook." in page, "Entry 4 of ZONEWISE_NOTIFY" in page) == (True, True)
    assert webhook.titles == ["Test notification from Zonewise"]
    listed = client.get("/api/v1/notifications/")
    assert [(each["state"], bool(each["error"])) for each in listed.json()["results"]] == [("failed", True)] * 3 + [
        ("sent", False)
    ]
    assert secret not in page + listed.text + caplog.text


def test_two_servers_on_postgresql_tell_each_thing_once_and_log_json_without_credentials(world, production, account):
    world.nodes("ab", 1)
    web = world.deploy("web", 2, affinity=m.in_zones("a"))
    with closing(Webhook()) as webhook:
        production.run("cluster", "add", "test", "--kubeconfig", account.kubeconfig)
        production.env |= {
            "ZONEWISE_NOTIFY": f"{webhook.url}/{webhook.secret}",
            "ZONEWISE_NOTIFY_AFTER": "0",
            "ZONEWISE_LOG_FORMAT": "json",
            "ZONEWISE_LOG_LEVEL": "debug",
        }
        production.start("second", "serve", "--port", "0")
        production.serve()
        production.output("second", "^Sign in: ")
        production.api("PATCH", "clusters/test/", {"poll_seconds": 1})
        wait_for(lambda: webhook.titles, "the finding")
        scale(world, web, 0)
        wait_for(lambda: len(webhook.titles) > 1, "its end")
        wait_for(lambda: not production.api("GET", "notifications/?state=queued")["count"], "the last delivery")
    assert webhook.titles == [f"test: {web} misses its objective", f"test: {web} no longer misses its objective"]
    assert production.api("GET", "notifications/")["count"] == 2

    assert http("HEAD", production.link)[0] == 405
    production.output("server", "HEAD /sign-in/")
    output = "".join(map(production.processes.log, ("server", "second"))).splitlines()
    lines = [json.loads(line) for line in output if not line.startswith("Sign in: ")]
    assert {"dashboard.requests", "placement.services.audit"} <= {each["logger"] for each in lines}
    secrets = production.token, account.token, webhook.secret, production.env["SECRET_KEY"], production.link[-30:]
    assert [each for each in secrets if each in str(lines)] == []
