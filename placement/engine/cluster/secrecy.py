"""Takes out of a sentence the names that someone with access to only some namespaces must not learn."""

import re
from collections.abc import Collection

_NAMESPACE = r"(?P<namespace>[-a-z0-9]+)"
_NAME = r"[-\w.:]*\w"
# NAMESPACE/KIND/NAME, as a Key is written.
_WORKLOAD = re.compile(rf"(?<![-\w./]){_NAMESPACE}/[-\w.]+/{_NAME}")
# An object that is named in a doubt, such as a webhook's Service or one of its pods.
_DOUBTED_OBJECT = re.compile(rf"(?<= ){_NAMESPACE}/{_NAME}(?= (?:cannot be read|was not read|has no selector))")


def within(sentence: str, namespaces: Collection[str]) -> str:
    """Returns the sentence for someone who may know only what is in these namespaces."""
    if "/" not in sentence:
        return sentence

    def workload(named: re.Match[str]) -> str:
        return named[0] if named["namespace"] in namespaces else "a workload in another namespace"

    def doubted_object(named: re.Match[str]) -> str:
        return named[0] if named["namespace"] in namespaces else "in another namespace"

    return _DOUBTED_OBJECT.sub(doubted_object, _WORKLOAD.sub(workload, sentence))
