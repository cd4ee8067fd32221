"""Works out what a kubeconfig's user presents to the server, with kubectl's order of precedence."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from placement.kube import auth_providers, exec_plugins, tls
from placement.kube.errors import BadConfig
from placement.kube.issued import Issued, Keeper
from placement.kube.kubeconfig import Selection, User

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True, repr=False)
class Proof:
    """What one request presents."""

    authorization: str
    key_pair: tls.KeyPair | None
    # Set if it came from an exec plugin or an auth-provider.
    issued: Issued | None = None


class Authenticator:
    def __init__(self, selection: Selection, authority: bytes) -> None:
        user = self._user = selection.user
        _check_methods(user)
        self.impersonation = _impersonation(user)
        self._key_pair = tls.key_pair_of(selection)
        self._token = user.token
        self._token_file = selection.user_folder / user.token_file if user.token_file else None
        self._keeper: Keeper | None = None
        has_own_header = user.token or user.token_file or user.username
        if user.exec and not (has_own_header or self._key_pair):
            self._keeper = exec_plugins.keeper_for(user.exec, selection, authority)
        elif user.auth_provider and not has_own_header:
            self._keeper = auth_providers.keeper_for(user.auth_provider, selection.user_folder)

    def proof(self, timeout: float) -> Proof:
        """What to present now. Raises BadConfig rather than let a request go out without it."""
        if self._keeper is None:
            return Proof(self._authorization(), self._key_pair)
        issued = self._keeper.credential(timeout)
        key_pair = self._key_pair
        if issued.client_certificate_data:
            key_pair = tls.KeyPair(issued.client_certificate_data.encode(), issued.client_key_data.encode())
        return Proof(_bearer(issued.token, "The token that was issued"), key_pair, issued)

    def discard(self, rejected: Proof) -> None:
        if self._keeper and rejected.issued:
            self._keeper.discard(rejected.issued)

    def _authorization(self) -> str:
        user = self._user
        if self._token_file:
            return _bearer(self._token_from(self._token_file), "The token in tokenFile")
        if user.username:
            return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return _bearer(user.token, "The kubeconfig's token")

    def _token_from(self, file: Path) -> str:
        """Reads the file each time, as it is rotated. While it is missing or empty, the last token stands."""
        try:
            self._token = tls.read_file("tokenFile", file).decode(errors="replace").strip() or self._token
        except BadConfig:
            if not self._token:
                raise
        if not self._token:
            raise BadConfig(f"The tokenFile {file} is empty.")
        return self._token


def _bearer(token: str, source: str) -> str:
    return _header_value(f"Bearer {token}", source) if token else ""


def _header_value(text: str, source: str) -> str:
    # Python's own check would quote the value in its error.
    if _CONTROL_CHARACTER.search(text):
        raise BadConfig(f"{source} holds a line break or another control character.")
    # Headers are sent as Latin-1, and the server reads UTF-8.
    return text.encode(errors="replace").decode("latin-1")


def _check_methods(user: User) -> None:
    if (user.token or user.token_file) and (user.username or user.password):
        raise BadConfig("The kubeconfig's user has both a token and a username or password. Remove one.")
    if user.exec and user.auth_provider:
        raise BadConfig("The kubeconfig's user has both exec and auth-provider. Remove one.")


def _impersonation(user: User) -> list[tuple[str, str]]:
    """The headers for `as` and its kin. A group or an extra has a header for each value."""
    if not user.as_user:
        if user.as_uid or user.as_groups or user.as_user_extra:
            raise BadConfig("The kubeconfig's as-uid, as-groups and as-user-extra need a user name in `as`.")
        return []
    headers = [("Impersonate-User", _header_value(user.as_user, "The kubeconfig's `as`"))]
    if user.as_uid:
        headers.append(("Impersonate-Uid", _header_value(user.as_uid, "The kubeconfig's as-uid")))
    for group in user.as_groups:
        headers.append(("Impersonate-Group", _header_value(group, "The kubeconfig's as-groups")))
    for key, values in user.as_user_extra.items():
        name = f"Impersonate-Extra-{quote(key, safe='')}"
        headers += [(name, _header_value(value, "The kubeconfig's as-user-extra")) for value in values]
    return headers
