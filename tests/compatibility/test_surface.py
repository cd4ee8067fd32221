"""Whatever a program could call in a release, it can still call in the same way."""

import importlib

import pytest

from tests.compatibility import surface
from tests.compatibility.releases import RELEASES, recorded_surface

REQUIRED = " is required"


def broken_promises(released, today):
    """Lines that are gone, and input that a call of the release now needs and did not."""
    gone = [line for line in released - today if not line.endswith(REQUIRED)]
    newly_required = []
    for line in today - released:
        if line.endswith(REQUIRED) and _belongs_to(line) in released:
            newly_required.append(line)
    return sorted(gone + newly_required)


def _belongs_to(line):
    """The line of the command, call or object that a required flag, parameter or field is part of."""
    subject = line.removesuffix(REQUIRED)
    if " takes $" in subject:
        return f"{subject.rpartition('.')[0]}: object"
    for separator in (" parameter ", " argument ", " -"):
        subject = subject.partition(separator)[0]
    return subject


def accepts_the_same_calls(released, today):
    """Both are lists of parameters, as `surface.parameters` writes them."""

    def positional(parameters):
        before_star = parameters[: parameters.index("*")] if "*" in parameters else parameters
        return [name.rstrip("=") for name in before_star if name != "**"]

    same_order = positional(today)[: len(positional(released))] == positional(released)
    all_kept = all(name in today or f"{name}=" in today for name in released if name != "*")
    none_newly_required = all(name in released or name.endswith("=") or "*" in name for name in today)
    return same_order and all_kept and none_newly_required


def fault_of_name(name, released_parameters):
    module, _, path = name.partition(":")
    try:
        value = importlib.import_module(module)
    except ImportError as error:
        return str(error)
    for step in filter(None, path.split(".")):
        if not surface.has_member(value, step):
            return "it is gone"
        value = getattr(value, step, None)
    if released_parameters is None:
        return None
    today = surface.parameters(value)
    if today is None or not accepts_the_same_calls(released_parameters.split(), today):
        return f"it took ({released_parameters}) and takes {today}"
    return None


def test_a_release_is_recorded():
    assert "b7c4cfb" in RELEASES


@pytest.mark.parametrize("part", surface.PARTS)
@pytest.mark.parametrize("release", RELEASES)
def test_what_a_release_offered_is_still_offered(db, release, part):
    released = set(recorded_surface(release)[part])
    assert released
    assert broken_promises(released, set(surface.PARTS[part]())) == []


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_python_names_import_and_take_the_same_parameters(release):
    names = recorded_surface(release)["python"]
    assert len(names) > 1000
    faults = {name: fault_of_name(name, parameters) for name, parameters in names.items()}
    assert {name: fault for name, fault in faults.items() if fault} == {}


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        ({"apply", "apply --force", "apply --wait VALUE", "verify", "verify -n is required"}, []),
        ({"apply"}, ["apply --force"]),
        ({"apply", "apply --force", "apply -n is required"}, ["apply -n is required"]),
    ],
)
def test_a_lost_or_newly_required_flag_is_noticed(today, broken):
    assert broken_promises({"apply", "apply --force"}, today) == broken


@pytest.mark.parametrize(
    ("today", "accepted"),
    [
        ("state pod= * margin=", True),
        ("state= pod= extra= * margin= more=", True),
        ("state pod= margin=", True),
        ("cluster pod= * margin=", False),
        ("state extra= pod= * margin=", False),
        ("state pod * margin=", False),
        ("state pod= * margin= needed", False),
        ("state pod=", False),
    ],
)
def test_a_changed_signature_is_noticed(today, accepted):
    assert accepts_the_same_calls(["state", "pod=", "*", "margin="], today.split()) is accepted
