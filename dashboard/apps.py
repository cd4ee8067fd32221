from importlib import import_module

from django.apps import AppConfig


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        # Binds the tasks to our broker in every process that may send one.
        import_module("dashboard.celery")
        import_module("dashboard.checks")
