"""The address that commands put in the links that they print."""

from argparse import ArgumentParser

from django.conf import settings

from dashboard.server import DEFAULT_PORT


def add_url(parser: ArgumentParser) -> None:
    default = settings.PUBLIC_URL or f"http://127.0.0.1:{DEFAULT_PORT}"
    parser.add_argument("--url", default=default, help="where the dashboard is served; default: ZONEWISE_URL")
