from argparse import ArgumentParser

from django.urls import reverse

from dashboard.management import base
from dashboard.server import DEFAULT_PORT
from placement.models import Role, Token
from placement.services import tokens

_ROLES = {str(role.label): role for role in Role}


class Command(base.Command):
    help = "Create, list or revoke API tokens, or make a sign-in link"

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print an API token, creating the user if new")
        link = actions.add_parser("link", help="print a one-time sign-in link, creating the user if new")
        revoke = actions.add_parser("revoke", help="revoke an API token")
        for each in (create, link):
            each.add_argument("user", metavar="USER")
            each.add_argument("--role", choices=_ROLES, default="admin", help="of a new user; also caps a token")
        for each in (create, link, revoke, actions.add_parser("list", help="list API tokens")):
            base.add_output(each)
        create.add_argument("--days", type=int, default=tokens.DEFAULT_DAYS, help="until it expires")
        link.add_argument("--url", default=f"http://127.0.0.1:{DEFAULT_PORT}", help="where the dashboard is served")
        revoke.add_argument("id", metavar="ID", type=int)

    def run(self) -> None:
        options = self.options
        match options["action"]:
            case "create":
                self._print(
                    "token",
                    tokens.create(self.actor, options["user"], _ROLES[options["role"]], options["days"]),
                )
            case "link":
                secret = tokens.create_link(self.actor, options["user"], _ROLES[options["role"]])
                self._print("link", options["url"].rstrip("/") + reverse("sign-in-link", args=[secret]))
            case "revoke":
                tokens.revoke(self.actor, options["id"])
                self._print("message", f"Revoked token {options['id']}.")
            case _:
                self._list()

    def _print(self, name: str, value: str) -> None:
        self.result({name: value}, value)

    def _list(self) -> None:
        found = Token.objects.filter(purpose=Token.Purpose.API).select_related("user")
        header = ["id", "user", "role", "expires"]
        rows = [[each.pk, each.user.username, each.get_role_display(), each.expires_at.date()] for each in found]
        if self.wants_json:
            self.print_json([dict(zip(header, row, strict=True)) for row in rows])
        else:
            self.table([each.upper() for each in header], rows)
