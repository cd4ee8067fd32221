"""Changes written into plain files and Kustomize overlays."""

import json

import pytest
import yaml

from placement.engine.cluster import labels
from placement.sandbox import manifests as m
from placement.services.base.errors import Conflict
from placement.services.checkout import summaries, writing
from tests.support.checkouts import DEPLOYMENT, change, contents, kustomize, placement_of, write

WEB = yaml.safe_load(DEPLOYMENT)
IN_A = f"""\
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: {labels.ZONE}
                operator: In
                values:
                - a
"""
SERVICE = "apiVersion: v1\nkind: Service\nmetadata:   {name: web}\n"
ZONE_A = "zones=a spread=off"


def into(folder, *changes, **options):
    return writing.into(folder, changes, **options).workloads


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
        lambda text: f"---\n{SERVICE}---\n---\n{text}...\n".encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["clean", "from Notepad", "from PowerShell", "big-endian", "several documents", "no last line end"],
)
def test_a_plain_file_gains_only_the_new_lines_and_only_once(tmp_path, saved):
    write(tmp_path, {"web.yaml": saved(DEPLOYMENT), "notes.yaml": "{{ not: yaml"})
    (tmp_path / "web.yaml").chmod(0o640)
    wanted = change(WEB, ZONE_A)
    assert [into(tmp_path, wanted)[0].state for _ in range(2)] == ["written", "unchanged"]
    assert contents(tmp_path) == {"web.yaml": saved(DEPLOYMENT + IN_A), "notes.yaml": b"{{ not: yaml"}
    assert (tmp_path / "web.yaml").stat().st_mode & 0o777 == 0o640


def test_several_changes_share_a_file_and_one_that_fails_leaves_the_others(tmp_path):
    cart, gone = (yaml.safe_load(DEPLOYMENT.replace("web", name)) for name in ("cart", "gone"))
    write(tmp_path, {"all.json": json.dumps({"kind": "List", "items": [WEB, cart]}, indent=2)})
    changes = [change(WEB, "zones=a,b"), change(gone, "zones=a"), change(cart, "max-unavailable=1 scale-down=even")]
    before = contents(tmp_path)
    planned = writing.into(tmp_path, changes, dry_run=True)
    assert contents(tmp_path) == before
    delivery = writing.into(tmp_path, changes)
    assert (delivery, delivery.is_complete) == (planned, False)
    assert [(entry.state, entry.cause) for entry in delivery.workloads] == [
        ("written", None),
        ("not-written", "not-found"),
        ("written", None),
    ]
    items = json.loads((tmp_path / "all.json").read_text())["items"]
    assert [placement_of(item) for item in items] == [changes[0].placement, changes[2].placement]
    assert delivery.summary.startswith("## Change the zone placement of 2 workloads\n\n### `shop/deployment/web`")
    assert "- `shop/deployment/gone` was not written. Nothing in" in delivery.summary


def test_a_checkout_that_is_ahead_of_the_cluster_is_overwritten_only_when_asked(tmp_path):
    write(tmp_path, {"web.yaml": DEPLOYMENT + "      nodeSelector: {disk: ssd}\n"})
    before = contents(tmp_path)
    (entry,) = into(tmp_path, change(WEB, ZONE_A))
    assert (entry.cause, "nodeSelector" in entry.reason, contents(tmp_path)) == ("differs-from-cluster", True, before)
    assert into(tmp_path, change(WEB, ZONE_A), overwrite=True)[0].notes == [
        "It replaces the checkout's own nodeSelector."
    ]
    assert (tmp_path / "web.yaml").read_text() == DEPLOYMENT + IN_A


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (DEPLOYMENT.replace("  replicas", "\treplicas"), "web.yaml is not valid YAML"),
        (f"# caf\xe9\n{DEPLOYMENT}".encode("latin-1"), "Save it as UTF-8"),
        (DEPLOYMENT.replace("app: web", "app: old"), "whose selector is not the cluster's"),
        (DEPLOYMENT.replace("name: web", "name: site"), "has a Deployment site with the same selector"),
        (DEPLOYMENT.replace("Deployment", "deployment"), "has a deployment web with the same selector"),
        (DEPLOYMENT + "loop: &x [*x]\n", "nested more deeply"),
        (SERVICE + DEPLOYMENT + SERVICE, "Line 5 repeats the key apiVersion"),
    ],
)
def test_a_file_that_is_nearly_it_is_named(tmp_path, text, reason):
    assert reason in into(write(tmp_path, {"web.yaml": text}), change(WEB, ZONE_A))[0].reason


def test_a_link_out_of_the_folder_is_not_written_through(tmp_path):
    write(tmp_path, {"elsewhere/web.yaml": DEPLOYMENT, "checkout/README": ""})
    (tmp_path / "checkout/web.yaml").symlink_to(tmp_path / "elsewhere/web.yaml")
    assert into(tmp_path / "checkout", change(WEB, ZONE_A))[0].state == "not-written"
    assert (tmp_path / "elsewhere/web.yaml").read_text() == DEPLOYMENT


def test_a_file_that_is_saved_meanwhile_is_not_overwritten(tmp_path, monkeypatch):
    def entry_after_a_save(**fields):
        (tmp_path / "web.yaml").write_text("mine")
        return summaries.Entry(**fields)

    monkeypatch.setattr(writing, "Entry", entry_after_a_save)
    with pytest.raises(Conflict, match=r"web\.yaml was changed meanwhile"):
        into(write(tmp_path, {"web.yaml": DEPLOYMENT}), change(WEB, ZONE_A))
    assert contents(tmp_path) == {"web.yaml": b"mine"}


def overlays(folder, base=DEPLOYMENT, prod="", **more):
    return write(
        folder,
        {
            "base/web.yaml": base,
            "base/kustomization.yaml": "resources: [web.yaml]\n",
            "prod/kustomization.yaml": f"# Production.\nresources:\n- ../base\nnamePrefix: prod-\n{prod}",
            "dev/kustomization.yaml": "resources: [../base]\nnamePrefix: dev-\n",
            **more,
        },
    )


def written_in_prod(folder, constraints):
    """Returns the names of the files that the change edits, having checked what each overlay then builds."""
    before, dev = contents(folder), kustomize(folder / "dev")
    wanted = change(kustomize(folder / "prod")["prod-web"], constraints)
    (entry,) = into(folder, wanted)
    assert (entry.state, entry.reason) == ("written", "")
    assert (placement_of(kustomize(folder / "prod")["prod-web"]), kustomize(folder / "dev")) == (wanted.placement, dev)
    assert into(folder, wanted)[0].state == "unchanged"
    assert entry.files == sorted(name for name, data in contents(folder).items() if data != before[name])
    return entry.files


def test_a_shared_base_gets_a_patch_in_the_overlay_which_the_next_change_edits(tmp_path, programs):
    overlays(tmp_path)
    assert written_in_prod(tmp_path, "zones=a,b") == ["prod/kustomization.yaml"]
    assert written_in_prod(tmp_path, "zones=b,c max-skew=2 max-unavailable=1") == ["prod/kustomization.yaml"]
    text = (tmp_path / "prod/kustomization.yaml").read_text()
    assert text.startswith("# Production.\nresources:\n- ../base\nnamePrefix: prod-\npatches:\n- target:\n")
    assert [entry["target"] for entry in yaml.safe_load(text)["patches"]] == [{"kind": "Deployment", "name": "web"}]


PATCH = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  replicas: 6 # busy\n"
RULE = json.dumps([m.sound_spread("web")])
OPERATIONS = f"- op: add\n  path: /spec/template/spec/topologySpreadConstraints\n  value: {RULE}\n"
TWO_ON_ONE_KEY = f"      topologySpreadConstraints: {json.dumps([m.spread('web', hard=False), m.spread('web')])}\n"
OVERLAYS = {
    "its patch file": (
        {"prod": "patches: [{path: web.yaml}]\n", "prod/web.yaml": PATCH},
        "zones=a,b",
        ["prod/web.yaml"],
    ),
    "its JSON patch": (
        {"prod": "patches: [{path: ops.yaml, target: {kind: Deployment, name: web}}]\n", "prod/ops.yaml": OPERATIONS},
        "max-skew=2",
        ["prod/ops.yaml"],
    ),
    "a base of its own": (
        {"dev/kustomization.yaml": "namePrefix: dev-\nresources: []\n"},
        "zones=a",
        ["base/web.yaml"],
    ),
    "a key that the base sets": (
        {"base": DEPLOYMENT + f"      nodeSelector: {{{labels.ZONE}: c, disk: ssd}}\n"},
        "zones=a,b",
        ["prod/kustomization.yaml"],
    ),
    "two rules on one key": ({"base": DEPLOYMENT + TWO_ON_ONE_KEY}, "max-skew=2", ["prod/kustomization.yaml"]),
    "common labels and a generator": (
        {
            "prod": "commonLabels: {env: prod}\nconfigMapGenerator: [{name: c, files: [k=app.conf]}]\n",
            "prod/app.conf": "{{",
        },
        "spread=hard",
        ["prod/kustomization.yaml"],
    ),
}


@pytest.mark.parametrize(("files", "constraints", "edited"), OVERLAYS.values(), ids=OVERLAYS)
def test_the_edit_goes_where_the_overlay_keeps_such_things(tmp_path, programs, files, constraints, edited):
    assert written_in_prod(overlays(tmp_path, **files), constraints) == edited


def test_exposing_the_zone_adds_its_files_and_restates_no_image(tmp_path, programs):
    written_in_prod(overlays(tmp_path), "expose-zone=on")
    pod = kustomize(tmp_path / "prod")["prod-web"]["spec"]["template"]["spec"]
    mounted = [container["volumeMounts"][0]["name"] for container in (*pod["initContainers"], *pod["containers"])]
    assert (mounted, pod["volumes"][0]["name"]) == (["zonewise", "zonewise"], "zonewise")
    assert "example.invalid" not in (tmp_path / "prod/kustomization.yaml").read_text()
    written_in_prod(tmp_path, "expose-zone=off")
    assert kustomize(tmp_path / "prod")["prod-web"]["spec"] == WEB["spec"]


def test_two_overlays_that_define_it_are_named_and_naming_one_settles_it(tmp_path, programs):
    overlays(tmp_path, **{"dev/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-\n"})
    before = contents(tmp_path)
    wanted = change(kustomize(tmp_path / "prod")["prod-web"], ZONE_A)
    (entry,) = into(tmp_path, wanted)
    assert (entry.cause, contents(tmp_path)) == ("ambiguous", before)
    assert "defined by dev/kustomization.yaml and by prod/kustomization.yaml" in entry.reason
    assert into(tmp_path / "prod", wanted)[0].files == ["kustomization.yaml"]
    assert (tmp_path / "base/web.yaml").read_text() == DEPLOYMENT


def applied_by_flux(**namespaces):
    header = {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization"}
    return yaml.safe_dump_all(
        header | {"metadata": {"name": namespace}, "spec": {"path": f"./{path}", "targetNamespace": namespace}}
        for namespace, path in namespaces.items()
    )


def test_the_namespace_that_flux_applies_a_folder_to_tells_twins_apart(tmp_path):
    write(tmp_path, {"a/web.yaml": DEPLOYMENT, "b/web.yaml": DEPLOYMENT})
    wanted = change(WEB, ZONE_A)
    assert into(tmp_path, wanted)[0].cause == "ambiguous"
    write(tmp_path, {"flux.yaml": applied_by_flux(dev="a", shop="b", demo="b")})
    assert "b/web.yaml is applied to other namespaces too" in into(tmp_path, wanted)[0].reason
    write(tmp_path, {"flux.yaml": applied_by_flux(dev="a", shop="b")})
    assert into(tmp_path, wanted)[0].files == ["b/web.yaml"]


def test_a_base_is_not_taken_for_the_definition(tmp_path, programs):
    (entry,) = into(overlays(tmp_path), change(WEB, ZONE_A))
    assert (entry.cause, "base/kustomization.yaml has it, but overlays" in entry.reason) == ("not-found", True)


def test_an_edit_that_something_later_overrides_is_not_written(tmp_path, programs):
    last_word = (
        "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: last}\ntarget: {kind: Deployment}\n"
        "patch: '- {op: add, path: /spec/template/spec/affinity, value: {}}'\n"
    )
    overlays(tmp_path, prod="transformers: [last.yaml]\n", **{"prod/last.yaml": last_word})
    before = contents(tmp_path)
    (entry,) = into(tmp_path, change(kustomize(tmp_path / "prod")["prod-web"], "zones=a,b"))
    assert (entry.cause, contents(tmp_path)) == ("cannot-edit", before)
    assert "Something that is applied later overrides it" in entry.reason


def test_a_missing_kustomize_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (entry,) = into(
        write(tmp_path, {"web.yaml": DEPLOYMENT, "Kustomization": "resources: [web.yaml]"}), change(WEB, ZONE_A)
    )
    assert (entry.cause, entry.reason.startswith("kustomize is needed")) == ("missing-program", True)
