import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.engine.cluster.selectors import Requirement
from placement.engine.constraints import line
from placement.engine.constraints.policy import Policy, PolicyError, TermTags


@pytest.mark.parametrize(
    ("text", "policy"),
    [
        ("zones=a,b", Policy(zones=("a", "b"))),
        ("  zones=a, b\tspread=Soft\r\n", Policy(zones=("a", "b"), spread="soft")),
        ("zones=a,a,", Policy(zones=("a",))),
        ("zones=all prefer-zones=none min-domains=unset", Policy(zones=(), prefer_zones=(), min_domains=0)),
        ("max-unavailable=25% hosts=anti-affinity", Policy(max_unavailable="25%", hosts="anti-affinity")),
        ("max-unavailable=0", Policy(max_unavailable=0)),
        ("tags=topology-spread.topologyKey=rack,topology-spread.maxSkew=2", Policy(topology_key="rack", max_skew=2)),
        (
            "tags=anti-pod.topology-key=kubernetes.io/hostname",
            Policy(anti_pod_tags=TermTags((), "kubernetes.io/hostname")),
        ),
        ("tags=node.^disk=hdd|tape", Policy(node_tags=(Requirement("disk", "NotIn", ("hdd", "tape")),))),
        (
            "tags=node.kubernetes.io/instance-type=m5",
            Policy(node_tags=(Requirement("node.kubernetes.io/instance-type", "In", ("m5",)),)),
        ),
        ("mem=4G cores=2 zones=a", Policy(zones=("a",))),
    ],
)
def test_reads(text, policy):
    assert line.parse(text) == policy


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("zone=a", "Did you mean zones"),
        ("maxSkew=2", "Did you mean max-skew"),
        ("zones", "not key=value"),
        ("zones=", "comma-separated names"),
        ("zones=a,all", "all alone"),
        ("zones=a zones=b", "given twice"),
        ("zones=<b>", "not a label value"),
        ("spread=hrad", "Did you mean hard"),
        ("max-skew=0", "from 1"),
        ("max-skew=1.5", "whole number"),
        ("max-skew=\N{SUPERSCRIPT TWO}", "whole number"),
        ("max-unavailable=101%", "up to 100%"),
        ("topolocyspread.maxSkew=1", "topology-spread.maxSkew"),
        ("tags=topolocyspread.maxSkew=1", "topology-spread.maxSkew"),
        ("max-skew=2 tags=topology-spread.maxSkew=3", "max-skew is 2, but"),
        ("zones=" + "a," * 3000, "longer than 4000"),
    ],
)
def test_refuses_and_names_the_cause(text, cause):
    with pytest.raises(PolicyError, match=cause):
        line.parse(text)


def test_says_which_of_jujus_keys_it_ignores():
    assert "mem, arch" in line.notices("mem=4G arch=amd64 zones=a")[0]
    assert line.notices("zones=a") == []


words = st.sampled_from(["a", "eu-west-1b", "Z_9", "0"])
names = st.lists(words, unique=True).map(tuple)
keys = st.sampled_from(["rack", "kubernetes.io/os", "node.kubernetes.io/instance-type", "pod.x", "example.com/a"])
selectors = st.lists(
    st.builds(Requirement, keys, st.sampled_from(["In", "NotIn"]), names.filter(bool)), min_size=1, max_size=3
).map(tuple)
terms = st.builds(TermTags, selectors, st.none() | keys) | st.builds(TermTags, st.just(()), keys)
VALUES = {
    "zones": names, "regions": names, "prefer_zones": names, "spread": st.sampled_from(["hard", "soft", "off"]),
    "max_skew": st.integers(1, 99), "min_domains": st.integers(0, 9), "topology_key": keys,
    "hosts": st.sampled_from(["hard", "soft", "anti-affinity", "off"]), "host_skew": st.integers(1, 9),
    "zone_anti_affinity": st.sampled_from(["keep", "remove"]), "max_unavailable": st.sampled_from([0, 3, "0%", "25%"]),
    "scale_down": st.sampled_from(["even", "default"]), "node_tags": selectors, "pod_tags": terms,
    "anti_pod_tags": terms, "expose_zone": st.sampled_from(["on", "off"]), "expose_zone_image": st.just("sh:1"),
}  # fmt: skip


@given(st.builds(Policy, **{name: st.none() | values for name, values in VALUES.items()}))
def test_a_printed_policy_reads_back_the_same(policy):
    assert line.parse(line.format_line(policy)) == policy


@given(
    st.lists(st.sampled_from([*line.KEYS, *"=,|^ .%1", "pod", "node", "topology-key"]) | st.text(max_size=3)).map(
        "".join
    )
)
def test_any_text_is_read_or_refused_with_a_message(text):
    try:
        policy = line.parse(text)
    except PolicyError as error:
        assert str(error)
    else:
        assert line.parse(line.format_line(policy)) == policy
