"""What a reader of the cluster costs its API server, by the server's own metrics."""

from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

_CPU, _BYTES = "process_cpu_seconds_total", "apiserver_response_sizes_sum"


@dataclass
class Load:
    cpu_seconds: float = 0
    # Of lists. The server does not count a watch's events.
    megabytes: float = 0


def _so_far(connection):
    lines = [line for line in connection.get("/metrics").decode().splitlines() if line.startswith((_CPU, _BYTES))]
    samples = [sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples]
    return Load(
        sum(sample.value for sample in samples if sample.name == _CPU),
        sum(sample.value for sample in samples if sample.labels.get("verb") == "LIST") / 1e6,
    )


@contextmanager
def measuring(sandbox):
    """The load is filled in when the block ends."""
    load, before = Load(), _so_far(sandbox.api.connection)
    yield load
    after = _so_far(sandbox.api.connection)
    load.cpu_seconds, load.megabytes = after.cpu_seconds - before.cpu_seconds, after.megabytes - before.megabytes
