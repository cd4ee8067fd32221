"""An OIDC provider that insists on the client's secret, its redirect URI and PKCE, and can be told to misbehave."""

import base64
import hashlib
import secrets
import time
from functools import cache
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

from tests.support.local_http import LocalServer

CLIENT_ID, CLIENT_SECRET = "zonewise", "the-client-secret-for-tests"


@cache
def signing_key(owner):
    return RSAKey.generate_key(2048, {"kid": "key"})


class Provider(LocalServer):
    def __init__(self):
        super().__init__()
        # Whoever signs in next, what only the userinfo endpoint says of them, and changes to the other replies.
        self.claims, self.userinfo, self.discovery, self.token_reply = {}, {}, {}, {}
        self.signer = "provider"
        self.codes = {}
        # How the client is registered, whatever discovery lists, and the ways in which it has tried.
        self.secret, self.method, self.methods_tried = CLIENT_SECRET, "client_secret_basic", []
        self.userinfo_status = 200

    def answer(self, request, body):
        address = urlsplit(request.path)
        query = dict(parse_qsl(address.query))
        match request.command, address.path:
            case "GET", "/.well-known/openid-configuration":
                paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
                endpoints = {name: f"{self.url}/{path}" for name, path in paths.items()}
                return (
                    200,
                    {"issuer": self.url, "userinfo_endpoint": f"{self.url}/me", **endpoints, **self.discovery},
                    {},
                )
            case "GET", "/keys":
                return 200, KeySet([signing_key("provider")]).as_dict(private=False), {}
            case "GET", "/authorize":
                return 200, '<link rel="icon" href="data:,"><form method="post"><button>Allow</button></form>', {}
            case "POST", "/authorize":
                code = secrets.token_urlsafe()
                self.codes[code] = query
                back = urlencode({"code": code, "state": query["state"]})
                return 303, "", {"Location": f"{query['redirect_uri']}?{back}"}
            case "POST", "/token":
                return self._token(request, dict(parse_qsl(body.decode())))
            case "GET", "/me" if request.headers["Authorization"] == "Bearer access":
                return self.userinfo_status, {"sub": self.claims["sub"], **self.userinfo}, {}
        return 404, "Not found", {}

    def _token(self, request, form):
        if "Authorization" in request.headers:
            pair = base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
            sent = ["client_secret_basic", *map(unquote_plus, pair.split(":"))]
        else:
            sent = ["client_secret_post", form.get("client_id"), form.get("client_secret")]
        self.methods_tried.append(sent[0])
        if sent != [self.method, CLIENT_ID, self.secret]:
            return 401, {"error": "invalid_client"}, {}
        asked = self.codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
        if (asked.get("code_challenge"), asked.get("redirect_uri")) != (challenge.rstrip("="), form["redirect_uri"]):
            return 400, {"error": "invalid_grant"}, {}
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 600, "nonce": asked["nonce"]}
        token = jwt.encode({"alg": "RS256", "kid": "key"}, claims | self.claims, signing_key(self.signer))
        reply = {"access_token": "access", "token_type": "Bearer", "id_token": token} | self.token_reply
        return 200, {name: value for name, value in reply.items() if value is not None}, {}
