"""Log lines as text or JSON, with credentials taken out."""

import json
import logging
import re
from datetime import UTC, datetime

from celery.signals import setup_logging

from placement.services.base.redaction import redacted


@setup_logging.connect
def keep_our_logging(**_: object) -> None:
    """Celery adds no handlers or formats of its own once this signal has a receiver."""
    logging.captureWarnings(True)


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        # Text from a user or a cluster must not pass for a line of its own, or drive a terminal.
        line = super().formatMessage(record).replace("\n", "\n    ")
        return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", line)

    def format(self, record: logging.LogRecord) -> str:
        return redacted(super().format(record))


class JsonFormatter(logging.Formatter):
    """Of a record's extras only `details` is kept: libraries put whole requests and task arguments in theirs."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "details", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps({name: redacted(value) if isinstance(value, str) else value for name, value in entry.items()})
