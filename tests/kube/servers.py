"""A certificate authority, a gateway and a proxy on loopback, for the credentials that the sandbox does not take."""

import base64
import ipaddress
import json
import select
import socket
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def id_token(subject, seconds):
    parts = [{"alg": "none"}, {"sub": subject, "exp": int(time.time()) + seconds}, "unsigned"]
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)


class Authority:
    """Like an older cluster's, its certificates have no key identifiers. Each is NAME.crt, with NAME.key."""

    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.file = self._write(name, self.key, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, name):
        hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("gateway.invalid")]
        return self._write(name, ec.generate_private_key(ec.SECP256R1()), x509.SubjectAlternativeName(hosts))

    def _write(self, name, key, extension):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={self.name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        certificate = builder.add_extension(extension, critical=False).sign(self.key, hashes.SHA256())
        file, pem = self.folder / f"{name}.crt", serialization.Encoding.PEM
        file.write_bytes(certificate.public_bytes(pem))
        file.with_suffix(".key").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return file


class _Quiet(BaseHTTPRequestHandler):
    def reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, handler, authority=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_port}"
        if authority:
            certificate = authority.issue(f"server-{self.server_port}")
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
            tls.load_verify_locations(authority.file)
            tls.verify_mode = ssl.CERT_OPTIONAL
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Gateway(_Server):
    """Answers a SelfSubjectReview with what the caller presented, and renews ID tokens as a provider does."""

    def __init__(self, authority):
        super().__init__(_GatewayHandler, authority)
        self.url = f"https://{self.address}"
        self.callers = []
        self.rejected = set()
        self.renewed_token = id_token("renewed", 3600)


class _GatewayHandler(_Quiet):
    def do_GET(self):
        self.reply(200, {"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/token":
            if parse_qs(body.decode())["refresh_token"] != ["good-hush"]:
                return self.reply(400, {"error": "invalid_grant"})
            return self.reply(200, {"access_token": "a", "token_type": "Bearer", "id_token": self.server.renewed_token})
        certificate = self.connection.getpeercert()
        presented = [certificate and certificate["subject"][0][0][1], self.headers["Authorization"]]
        caller = " and ".join(filter(None, presented)) or "nobody"
        self.server.callers.append(caller)
        if caller in self.server.rejected:
            return self.reply(401, {})
        user = {"username": caller, "groups": [self.path]}
        review = {"kind": "SelfSubjectReview", "apiVersion": "authentication.k8s.io/v1", "status": {"userInfo": user}}
        return self.reply(201, review)


class Tunnel(_Server):
    """A proxy that wants a password. Whatever address it is asked for, it connects to one port on loopback."""

    def __init__(self, port, authority=None):
        super().__init__(_TunnelHandler, authority)
        self.port = port
        self.asked_for = []


class _TunnelHandler(_Quiet):
    def do_CONNECT(self):
        self.server.asked_for.append(self.path)
        if self.headers["Proxy-Authorization"] != "Basic " + base64.b64encode(b"ana:p@ss-hush").decode():
            self.reply(407, {})
            return
        with socket.create_connection(("127.0.0.1", self.server.port)) as upstream:
            self.send_response(200)
            self.end_headers()
            other_end = {self.connection: upstream, upstream: self.connection}
            while readable := select.select(list(other_end), [], [], 30)[0]:
                try:
                    if not (data := readable[0].recv(2**16)):
                        return
                    other_end[readable[0]].sendall(data)
                except OSError:
                    return
