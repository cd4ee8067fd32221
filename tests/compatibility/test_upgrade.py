"""Each release runs for real and is killed in mid-job. Today's code then takes over its data."""

from collections import Counter, defaultdict
from contextlib import closing

import pytest
import yaml

from placement.sandbox.processes import free_port
from tests.compatibility import history
from tests.compatibility.comparing import assert_fields_kept, assert_values_kept
from tests.compatibility.installation import TODAY, Visitor, collections, install, rows, served_without_worker
from tests.compatibility.scene import LIVE, SAVED, Scene
from tests.support.accounts import Account
from tests.support.inboxes import Webhook


@pytest.fixture
def account(sandbox, release):
    """The cluster keeps the role that the release's chart gave."""
    role = yaml.safe_load((release / "deploy/helm/zonewise/roles/read-write.yaml").read_text())
    return Account(sandbox, role["rules"])


@pytest.fixture(params=["product", "production"], ids=["sqlite", "postgresql"])
def scene(request, world):
    product = request.getfixturevalue(request.param)
    with closing(Webhook()) as webhook:
        product.env["ZONEWISE_NOTIFY"] = webhook.url
        yield Scene(world, product)


def effect_of(exports):
    """A snippet is worded when it is asked for. The values that it sets, and the patches that it makes, must stay."""
    kustomization = yaml.safe_load(exports["kustomize"]) or {}
    entries = [*kustomization.get("patches", ()), *map(yaml.safe_load, kustomization.get("transformers", ()))]
    patches = [(entry["target"]["kind"], entry["target"]["name"], yaml.safe_load(entry["patch"])) for entry in entries]
    return exports | {"helm": yaml.safe_load(exports["helm"]), "kustomize": list(map(list, patches))}


def stored_records(product, routes):
    records = {route: rows(product, route) for route in routes}
    # Their lists leave fields out.
    for route in ("plans", "batches", "previews"):
        records[route] = [product.api("GET", f"{route}/{row['id']}/") for row in records[route]]
    for preview in records["previews"]:
        preview["exports"] = effect_of(preview["exports"])
    # These depend on the time of asking.
    for cluster in records["clusters"]:
        del cluster["stale"], cluster["stale_reason"]
    for token in records["tokens"]:
        token["used_at"] = bool(token["used_at"])
    records["policy file"] = yaml.safe_load(product.api("GET", f"policy-files/{LIVE}/"))
    return records


def answers_about_the_import(product):
    commands = ("report", "pending", "drill a --full")
    return {command: product.json(*command.split(), "--cluster", SAVED) for command in commands}


def facts_among(answers):
    """Verdicts, advice and notes are worked out anew, and may be corrected. What they are about must stay."""
    facts = {"pending": [without(pod, "fixes") for pod in answers["pending"]]}
    facts["drill"] = without(answers["drill a --full"], "notes")
    for row in answers["report"]:
        facts[row["name"]] = without(row, "health", "verdicts", "findings", "pending_pods") | {
            "rule_met": row["verdicts"]["rule_met"],
            "findings": {finding["code"]: without(finding, "fixes") for finding in row["findings"]},
            "pending_pods": [without(pod, "fixes") for pod in row["pending_pods"]],
        }
    return facts


def without(row, *fields):
    return {field: value for field, value in row.items() if field not in fields}


def outcomes_by_action(jobs):
    """The parts of jobs that the OpenAPI schema leaves open."""
    outcomes = defaultdict(list)
    for job in jobs:
        details = defaultdict(list)
        for step in job["steps"]:
            details[step["action"]].append(step["details"])
        outcomes[job["action"]].append({"result": job["result"], "details": dict(details)})
    return dict(outcomes)


def assert_each_write_was_made_once(scene, proxy):
    made = [(method, path) for method, path, status in proxy.answered if status < 300 and "dryRun" not in path]
    patched = Counter(path.partition("?")[0] for method, path in made if method == "PATCH")
    evicted = [path for _, path in made if "/eviction" in path]
    audited = Counter((row["action"], row["name"], row["state"]) for row in rows(scene.product, "changes"))
    for name in ("rolling", "batch-2", "batch-3"):
        assert patched[f"/apis/apps/v1/namespaces/{scene.world.ns}/deployments/{name}"] == 1, name
        assert (audited["apply", name, "done"], scene.zones(name)) == (1, {"b": 2}), name
    for name in ("moving", "in-e"):
        assert (sum(f"/pods/{name}-" in path for path in evicted), audited["evict", name, "done"]) == (2, 2), name
    assert scene.zones("moving") == {"a": 2, "b": 2, "c": 2}
    assert (patched["/api/v1/nodes/e1"], "e" in scene.zones("in-e")) == (1, False)
    assert "intended" not in {state for _, _, state in audited}


def test_the_data_of_a_release_opens_whole_and_its_work_goes_on(release, scene, proxy):
    product, world, port = scene.product, scene.world, free_port()
    placement_at_first = world.pod_spec(scene.key("edited"))

    install(product, release)
    history.set_up(scene, proxy.kubeconfig)
    history.keep_records(scene)
    history.finish_jobs(scene)
    stored_plan = scene.plan("planned")
    cut_off = history.cut_off_jobs(scene, proxy)
    with served_without_worker(product, port):
        routes = collections(product)
        signed_in_before = Visitor(product, history.USER, history.PASSWORD)
        old_downloads = signed_in_before.downloads(LIVE)
        old_records = stored_records(product, routes)
    old_answers = answers_about_the_import(product)
    policy_file = product.processes.folder / "policies.yaml"
    policy_file.write_text(product.run("policy", "export", "--cluster", LIVE).stdout)
    # An empty list or a finished job would pass everything below.
    assert [name for name, found in (old_records | old_answers).items() if not found] == []
    running = {job["id"] for job in old_records["jobs"] if job["state"] == "running"}
    assert running > {job["id"] for job in cut_off}

    # Every request from here on carries the token that the release made.
    install(product, TODAY)
    with served_without_worker(product, port):
        assert_values_kept(old_records, stored_records(product, routes))
        for visitor in (signed_in_before, Visitor(product, history.USER, history.PASSWORD)):
            assert_values_kept(old_downloads, visitor.downloads(LIVE))
    new_answers = answers_about_the_import(product)
    assert_fields_kept(old_answers, new_answers)
    assert_values_kept(facts_among(old_answers), facts_among(new_answers))

    product.serve()
    scene.finish(*cut_off)
    assert_each_write_was_made_once(scene, proxy)
    policies = {row["name"]: (row["status"], row["written_rules"]) for row in rows(product, "policies")}
    assert (policies["through-git"], policies["edited"][0]) == (("awaited", ["zone"]), "in-place")

    scene.finish(scene.start_plan(stored_plan), scene.start_apply("edited", undo=True), scene.start_restore("e"))
    assert scene.zones("planned") == {"a": 1, "b": 1, "c": 1}
    assert world.pod_spec(scene.key("edited")) == placement_at_first
    assert not world.api.get("Node", "", "e1")["spec"].get("unschedulable")

    scene.fail_a_change_and_a_move("stalled-after")
    old_jobs = [job for job in old_records["jobs"] if job["finished_at"]]
    old_ids = {job["id"] for job in old_jobs}
    new_jobs = [job for job in rows(product, "jobs") if job["id"] not in old_ids]
    assert_fields_kept(outcomes_by_action(old_jobs), outcomes_by_action(new_jobs))

    for route in ("policies", "defaults"):
        for row in rows(product, route):
            product.api("DELETE", f"{route}/{row['id']}/", status=204)
    product.run("policy", "import", policy_file, "--cluster", LIVE)
    imported = yaml.safe_load(product.api("GET", f"policy-files/{LIVE}/"))
    assert_values_kept(old_records["policy file"], imported)
