from argparse import ArgumentParser

from dashboard.api.notifications import NotificationSerializer
from dashboard.management import base
from placement.models import Notification
from placement.services.monitoring import notifications


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        base.add_output(actions.add_parser("test", help="send a test message to every destination in ZONEWISE_NOTIFY"))
        base.add_output(actions.add_parser("list", help="list the last 50 messages and whether they arrived"))

    def run(self) -> None:
        if self.options["action"] == "list":
            self._show(list(self.actor.visible(Notification)[:50]))
            return
        messages = notifications.send_test(self.actor)
        self._show(messages)
        unreached = [message.destination for message in messages if message.error]
        if unreached:
            self.fail(f"The test message did not reach: {', '.join(unreached)}.")

    def _show(self, messages: list[Notification]) -> None:
        if self.wants_json:
            self.print_json(NotificationSerializer(messages, many=True).data)
            return
        rows = [
            (f"{message.created_at:%Y-%m-%d %H:%M}", message.destination, message.state, message.title, message.error)
            for message in messages
        ]
        self.table(["UTC", "DESTINATION", "STATE", "TITLE", "ERROR"], rows)
