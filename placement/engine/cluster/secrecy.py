"""Takes out of a sentence the names that someone with access to only some namespaces must not learn."""

import re
from collections.abc import Collection

_NAMESPACE = r"(?P<namespace>[-a-z0-9]+)"
_NAME = r"[-\w.:]*\w"
# NAMESPACE/KIND/NAME, as a Key is written.
_WORKLOAD = re.compile(rf"(?<![-\w./]){_NAMESPACE}/[-\w.]+/{_NAME}")
# A webhook's Service, which usually has the name of its workload.
_SERVICE = re.compile(rf"\bService {_NAMESPACE}/{_NAME}")


def within(sentence: str, namespaces: Collection[str]) -> str:
    """Returns the sentence for someone who may know only what is in these namespaces."""
    if "/" not in sentence:
        return sentence

    def workload(named: re.Match[str]) -> str:
        return named[0] if named["namespace"] in namespaces else "a workload in another namespace"

    def service(named: re.Match[str]) -> str:
        return named[0] if named["namespace"] in namespaces else "a Service in another namespace"

    return _SERVICE.sub(service, _WORKLOAD.sub(workload, sentence))
