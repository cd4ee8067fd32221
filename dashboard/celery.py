import os
from typing import Any

from celery import Celery

from dashboard import heartbeat, worker_life

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")

app = Celery("zonewise")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
# Request threads, too, must find this app and not Celery's own default.
app.set_default()
heartbeat.install(app)
worker_life.install()


def _limit_waits_for_redis(**_: Any) -> None:
    """A Redis that is cut off closes no connection, and would hold a request or the beat for ever."""
    if app.conf.broker_url.startswith("redis"):
        app.conf.broker_transport_options.update(socket_timeout=3, socket_keepalive=True)


app.on_after_finalize.connect(_limit_waits_for_redis)
