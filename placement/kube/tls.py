"""Turns a kubeconfig's certificates into TLS settings that accept the servers that kubectl accepts."""

import base64
import ssl
import tempfile
from pathlib import Path
from typing import NamedTuple

from placement.kube.errors import BadConfig
from placement.kube.kubeconfig import Selection


class KeyPair(NamedTuple):
    """A client certificate and its key, in PEM."""

    certificate: bytes
    key: bytes


def authority_of(selection: Selection) -> bytes:
    """The certificates to trust, in PEM. Empty if the kubeconfig names none."""
    cluster = selection.cluster
    authority = file_or_data(
        "certificate-authority",
        selection.cluster_folder,
        cluster.certificate_authority,
        cluster.certificate_authority_data,
    )
    if authority and cluster.insecure_skip_tls_verify:
        raise BadConfig("The kubeconfig sets both insecure-skip-tls-verify and certificate-authority. Remove one.")
    return authority


def key_pair_of(selection: Selection) -> KeyPair | None:
    user = selection.user
    folder = selection.user_folder
    certificate = file_or_data("client-certificate", folder, user.client_certificate, user.client_certificate_data)
    if not certificate:
        return None
    key = file_or_data("client-key", folder, user.client_key, user.client_key_data)
    if not key:
        raise BadConfig("The kubeconfig has a client-certificate but no client-key.")
    return KeyPair(certificate, key)


def file_or_data(field: str, folder: Path, file: str, data: str) -> bytes:
    """The content of a field that may be given as a path, or in base64 as FIELD-data."""
    if file and data:
        raise BadConfig(f"The kubeconfig sets both {field} and {field}-data. Remove one.")
    if not file:
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise BadConfig(f"The kubeconfig's {field}-data is not base64.") from None
    content = read_file(field, folder / file)
    if not content:
        raise BadConfig(f"The {field} file {folder / file} is empty.")
    return content


def read_file(field: str, path: Path) -> bytes:
    """Reads a file that a kubeconfig's field names. An error leaves out the path, in case a secret was put there."""
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "not a path"
        raise BadConfig(f"Cannot read the file that the credentials name as {field}: {reason}.") from None


def context(authority: bytes, key_pair: KeyPair | None = None, *, verify: bool = True) -> ssl.SSLContext:
    """Trusts `authority` alone, or without one the system's certificates."""
    try:
        settings = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") if authority else None)
    except ssl.SSLError:
        raise BadConfig("The kubeconfig's certificate-authority holds no certificate in PEM.") from None
    # From Python 3.13 the default refuses certificates that lack some extensions, as those of older clusters do.
    settings.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Like kubectl, trust a listed certificate even if it is not a root, and never take a common name for a host name.
    settings.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    settings.hostname_checks_common_name = False
    if not verify:
        settings.check_hostname = False
        settings.verify_mode = ssl.CERT_NONE
    if key_pair:
        _present(settings, key_pair)
    return settings


def _present(settings: ssl.SSLContext, key_pair: KeyPair) -> None:
    # The ssl module takes a key only from a file. This one is private, and gone as soon as it has been read.
    with tempfile.NamedTemporaryFile() as file:
        file.write(key_pair.certificate + b"\n" + key_pair.key)
        file.flush()
        try:
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            settings.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise BadConfig(
                "The client-certificate and client-key are not a matching pair in unencrypted PEM."
            ) from None
