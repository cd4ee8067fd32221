"""The manual's reference pages name every setting, route and command that the product has."""

import re
from argparse import _SubParsersAction
from pathlib import Path

from django.core.management import find_commands, load_command_class

from dashboard import environment
from dashboard.api.urls import router
from dashboard.middleware import CONTENT_SECURITY_POLICY
from placement.kube import saved
from placement.services.mirroring import node_controller

ROOT = Path(__file__).parents[2]


def page(topic):
    return (ROOT / "docs" / f"{topic}.md").read_text()


def test_every_variable_is_in_the_reference():
    source = "".join(file.read_text() for each in ("dashboard", "placement") for file in (ROOT / each).rglob("*.py"))
    read_directly = set(re.findall(r'environ\.get\("(\w+)"', source))
    assert set(re.findall(r"^\| `(\w+)`", page("settings"), re.MULTILINE)) == environment.known | read_directly


def test_every_route_of_the_api_is_in_the_reference():
    rows = {
        name: row for row in page("api").splitlines() for name in re.findall(r"`([\w-]+)/", row.partition(" | ")[0])
    }
    assert rows.keys() >= {prefix for prefix, _, _ in router.registry}
    actions = [(prefix, each.url_path) for prefix, view, _ in router.registry for each in view.get_extra_actions()]
    assert [(prefix, path) for prefix, path in actions if f"{path}/`" not in rows[prefix]] == []


def test_every_command_is_in_the_reference():
    commands = []
    for name in find_commands(str(ROOT / "dashboard" / "management")):
        parser = load_command_class("dashboard", name).create_parser("zonewise", name)
        nested = [
            each for action in parser._actions if isinstance(action, _SubParsersAction) for each in action.choices
        ]
        commands += [f"{name} {each}" for each in nested] or [name]
    assert [each for each in commands if not re.search(f"`{each}[ `]", page("commands"))] == []


def test_the_stated_content_policy_is_the_one_that_is_sent():
    assert CONTENT_SECURITY_POLICY in page("access")


def test_the_stated_command_for_an_import_is_the_one_that_the_product_gives():
    assert saved.COMMAND in page("drills")
    assert saved.KARPENTER_COMMAND in page("drills")


def test_every_flag_of_the_node_controller_is_in_the_reference():
    assert [flag.name for flag in node_controller.FLAGS if f"| `{flag.spelled}` |" not in page("objectives")] == []
