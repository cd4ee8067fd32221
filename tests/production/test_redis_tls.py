"""A rediss:// broker is trusted only with a good certificate for its name."""

import os
import runpy
from contextlib import closing
from importlib.util import find_spec

import pytest
from kombu import Connection
from kombu.exceptions import OperationalError

from placement.sandbox.processes import ProcessGroup, free_port, wait_for
from placement.sandbox.self_signed import certificate_for


def test_the_certificate_and_the_name_are_verified_unless_the_url_says_not_to(services, tmp_path, monkeypatch):
    def connect(url):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", os.environ.copy() | {"REDIS_URL": url})
            loaded = runpy.run_path(find_spec("dashboard.settings").origin)
        with Connection(loaded["CELERY_BROKER_URL"]) as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()

    def start_redis(name, certified_address):
        certificate, key = certificate_for(certified_address, tmp_path)
        port = free_port()
        tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
        processes.start(
            name, [services.programs["redis-server"], "--bind", "127.0.0.1", "--port", 0, "--save", "", *tls]
        )
        wait_for(lambda: processes.check() or "Ready to accept" in processes.log(name), "Redis")
        return f"rediss://127.0.0.1:{port}/0", certificate

    with closing(ProcessGroup()) as processes:
        url, authority = start_redis("own", "127.0.0.1")
        misnamed_url, misnamed_authority = start_redis("misnamed", "192.0.2.1")
        with pytest.raises(OperationalError, match="certificate verify failed"):
            connect(url)
        with pytest.raises(OperationalError, match="mismatch"):
            connect(f"{misnamed_url}?ssl_ca_certs={misnamed_authority}")
        assert connect(f"{url}?ssl_ca_certs={authority}")
        assert connect(f"{misnamed_url}?ssl_cert_reqs=none")
