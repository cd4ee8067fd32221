from argparse import ArgumentParser

from dashboard.api.notifications import NotificationSerializer
from dashboard.management import base
from placement.models import Notification
from placement.services.monitoring import notifications


class Command(base.Command):
    help = "Send a test notification, or list recent ones"

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        base.add_output(actions.add_parser("test", help="send a test message to every destination in ZONEWISE_NOTIFY"))
        base.add_output(actions.add_parser("list", help="list the last 50 messages and whether they arrived"))

    def run(self) -> None:
        testing = self.options["action"] == "test"
        found = notifications.send_test(self.actor) if testing else list(self.actor.visible(Notification)[:50])
        if self.wants_json:
            self.print_json(NotificationSerializer(found, many=True).data)
        else:
            rows = [
                (f"{each.created_at:%Y-%m-%d %H:%M}", each.destination, each.state, each.title, each.error)
                for each in found
            ]
            self.table(["UTC", "DESTINATION", "STATE", "TITLE", "ERROR"], rows)
        if testing and (failed := [each.destination for each in found if each.error]):
            self.fail(f"The test message did not reach: {', '.join(failed)}.")
