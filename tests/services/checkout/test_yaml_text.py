"""A value changes, and every other character stays."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.services.checkout import yaml_text
from placement.services.checkout.errors import NotWritten

CASES = {
    "a scalar keeps its quotes and comment": ("a: 'x'   # why\n", {"a": "y"}, "a: 'y'   # why\n"),
    "text that YAML 1.1 would misread": ("a: x\n", {"a": ["on", "y", "1"]}, 'a:\n  - "on"\n  - "y"\n  - "1"\n'),
    "an empty map gains keys": ("a: {}  # none\n\nb: 1\n", {"a": {"c": 1}, "b": 1}, "a:  # none\n  c: 1\n\nb: 1\n"),
    "no value yet": ("a:\n# b\nb: 1\n", {"a": {"c": None}, "b": 1}, "a:\n  c: null\n# b\nb: 1\n"),
    "a list is emptied": ("a: # why\n- 1\nb: 2\n", {"a": [], "b": 2}, "a: [] # why\nb: 2\n"),
    "the file's indentation": (
        "a:\n    b:\n    - 1\n",
        {"a": {"b": [1], "c": {"d": [2]}}},
        "a:\n    b:\n    - 1\n    c:\n        d:\n        - 2\n",
    ),
    "the next key's comment stays with it": (
        "a:\n  b: 1\n\n# c\nc: 2\n",
        {"a": {"b": 1, "d": 3}, "c": 2},
        "a:\n  b: 1\n  d: 3\n\n# c\nc: 2\n",
    ),
    "the key after a dash goes": ("a:\n- b: 1\n  c: 2 # kept\n", {"a": [{"c": 2}]}, "a:\n- c: 2 # kept\n"),
    "one of two rules goes": (
        "a:\n- {topologyKey: x}\n# hosts\n- {topologyKey: z}\n",
        {"a": [{"topologyKey": "z"}]},
        "a:\n# hosts\n- {topologyKey: z}\n",
    ),
    "a flow list": ('a: [ "x", "z" ]\n', {"a": ["x", "w", "z"]}, 'a: [ "x", "w", "z" ]\n'),
    "a block of text": ("a: |  # t\n    x\n\nb: 1\n", {"a": "x\nz\n", "b": 1}, "a: |  # t\n    x\n    z\n\nb: 1\n"),
    "an alias is replaced": ("a: &x {b: 1}\nc: *x\n", {"a": {"b": 1}, "c": 2}, "a: &x {b: 1}\nc: 2\n"),
    "a merged key is overridden": (
        "a: &x {b: 1}\nc:\n  <<: *x\n",
        {"a": {"b": 1}, "c": {"b": 2}},
        "a: &x {b: 1}\nc:\n  <<: *x\n  b: 2\n",
    ),
    "Windows line ends, and none at the end": ("a: 1\r\nb: 2", {"b": 2, "c": [3]}, "b: 2\r\nc:\r\n  - 3"),
    "old Mac line ends": ("a: 1\r", {"a": 1, "b": 2}, "a: 1\rb: 2\r"),
    "mixed line ends": ("a: 1\r\nb: 2\nc: 3\n", {"b": 2, "c": 3, "d": 4}, "b: 2\nc: 3\nd: 4\n"),
    "only comments": ("# Values.\n", {"a": 1}, "# Values.\na: 1\n"),
    "an empty file": ("", {"a": 1}, "a: 1\n"),
    "an empty map": ("{}\n", {"a": 1}, "a: 1\n"),
    "JSON": ('{\n  "a": 1\n}\n', {"a": 1, "b": {"c": "d"}}, '{\n  "a": 1,\n  "b": {\n    "c": "d"\n  }\n}\n'),
    "JSON with tabs": ('{\n\t"a": 1\n}\n', {"a": 1, "b": [2]}, '{\n\t"a": 1,\n\t"b": [\n\t\t2\n\t]\n}\n'),
    "a tab before a comment": ("a: 1\t# é😀\nb: 2\t\n", {"a": 1, "b": 3}, "a: 1\t# é😀\nb: 3\t\n"),
}


@pytest.mark.parametrize(("text", "value", "expected"), CASES.values(), ids=CASES)
def test_the_smallest_edit(text, value, expected):
    assert yaml_text.with_value(text, (0,), value, "f") == expected


def test_a_value_that_an_anchor_shares_is_not_edited():
    with pytest.raises(NotWritten, match="anchor"):
        yaml_text.with_value("a: &x\n  b: 1\nc: *x\n", (0, "a", "b"), 2, "f")


KEYS = st.sampled_from(["a", "b", "name", "x/y"])
SCALARS = st.sampled_from([None, 1, "no", "", "a: b", "x", "one\ntwo\n"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8)
WRITERS = [
    lambda value: yaml.safe_dump(value),
    lambda value: yaml.safe_dump(value, indent=4, default_flow_style=None).replace("\n", "\r\n"),
    lambda value: json.dumps(value, indent=2),
]


@settings(max_examples=60)
@given(st.dictionaries(KEYS, VALUES, min_size=1), st.dictionaries(KEYS, VALUES, min_size=1), st.sampled_from(WRITERS))
def test_any_document_can_become_any_other(old, new, writer):
    edited = yaml_text.with_value(writer(json.loads(json.dumps(old))) + "\n---\n# kept\nz: 1\n", (0,), new, "f")
    assert (list(yaml.safe_load_all(edited)), "# kept" in edited) == ([new, {"z": 1}], True)
