import pytest

from placement.engine.cluster import typos

KNOWN = ["a", "b", "dev", "shop", "team-a", "payments", "kube-system", "us-east-1a", "us-east-1b"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("shpo", "shop"),
        ("shp", "shop"),
        ("shops", "shop"),
        ("Shop", "shop"),
        ("sh0p", "shop"),
        ("paymnets", "payments"),
        ("kube_system", "kube-system"),
        ("kube-sytem", "kube-system"),
        ("us-east1b", "us-east-1b"),
        ("us-esat-1b", "us-east-1b"),
        ("bb", "b"),
        ("dve", "dev"),
    ],
)
def test_a_slip_of_the_finger_is_told(typed, meant):
    assert typos.plainly_meant(typed, KNOWN) == meant


@pytest.mark.parametrize("typed", ["d", "dex", "shop2", "shop-eu", "team-b", "us-east-1d", "us-east-2a", "us-west-1a"])
def test_the_next_of_a_series_or_another_word_is_no_slip(typed):
    assert typos.plainly_meant(typed, KNOWN) is None
