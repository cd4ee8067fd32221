"""An old path or name is the present module or value, and not a copy of it."""

from importlib import import_module

import pytest

from placement.aliases import ALIASES


def imported(path):
    module, _, name = path.partition(":")
    found = import_module(f"placement.{module}")
    return getattr(found, name) if name else found


def test_every_alias_gives_the_present_object():
    assert [old for old, present in ALIASES.items() if imported(old) is not imported(present)] == []


def test_every_form_of_import_works():
    import placement.engine.state
    from placement.engine.drill import dead

    from placement.services import sync

    assert sync.__name__ == "placement.services.mirroring.sync"
    assert placement.engine.state.ClusterState.__module__ == "placement.engine.scheduler.state"
    assert callable(dead)


@pytest.mark.parametrize("path", ["engine.nothing", "engine.objects:Nothing"])
def test_what_never_existed_still_fails(path):
    with pytest.raises((ImportError, AttributeError), match=r"(?i)nothing"):
        imported(path)
