"""A drill names the pods that its replacements preempt."""

from tests.support.actions import command
from tests.support.snapshots import deployment, nodes

SENTENCE = "Pods of a higher priority preempt 1 of its own: 1 Pending."


def test_the_command_the_api_and_the_page_name_the_preempted(mirror, sign_in):
    mirror(*nodes("ab", 1), *deployment("a1", cpu="3", priority=9), *deployment("b1", name="batch", cpu="3"))
    client = sign_in()
    assert f"shop/batch: {SENTENCE}" in command("drill", "a")[0]
    assert SENTENCE in client.get("/clusters/prod/drill/?zone=a").text
    reply = client.post("/api/v1/drills/", {"cluster": "prod", "zones": ["a"]}, content_type="application/json")
    fates = {loss["name"]: (loss["rescheduled"], loss["preempted_pending"]) for loss in reply.json()["workloads"]}
    assert fates == {"web": (1, 0), "batch": (0, 1)}
