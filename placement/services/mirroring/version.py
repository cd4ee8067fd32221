"""The version of the mirror. When it changes, every cluster is listed and analysed afresh."""

import hashlib
from functools import cache
from pathlib import Path

from placement import engine, kube


@cache
def current() -> str:
    """A digest of the code that decodes, stores and analyses objects, so that nobody has to remember to raise it."""
    digest = hashlib.blake2b(digest_size=16)
    for package_file in (engine.__file__, kube.__file__, __file__):
        for source in sorted(Path(package_file).parent.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()
