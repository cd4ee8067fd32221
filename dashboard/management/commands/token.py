from argparse import ArgumentParser

from dashboard import links
from dashboard.management import addresses, base
from placement.models import Token
from placement.services.accounts import people, tokens
from placement.services.base.access import ROLES


def _row(token: Token) -> list[object]:
    used = token.used_at.date() if token.used_at else None
    return [token.pk, token.user.username, token.name, token.get_role_display(), token.expires_at.date(), used]


def _with_dashes(row: list[object]) -> list[object]:
    return [cell or "-" for cell in row]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print an API token, creating the user if new")
        link = actions.add_parser("link", help="print a one-time sign-in link, creating the user if new")
        revoke = actions.add_parser("revoke", help="revoke an API token")
        listing = actions.add_parser("list", help="list API tokens")
        for action in (create, link):
            action.add_argument("user", metavar="USER")
            action.add_argument("--role", choices=ROLES, default="admin", help="of a new user; also caps a token")
        for action in (create, link, revoke, listing):
            base.add_output(action)
        create.add_argument("--days", type=int, default=tokens.DEFAULT_DAYS, help="until it expires")
        create.add_argument("--name", default="", help="what will use it")
        addresses.add_url(link)
        revoke.add_argument("id", metavar="ID", type=int)

    def run(self) -> None:
        options = self.options
        match options["action"]:
            case "create":
                role = ROLES[options["role"]]
                self._print("token", tokens.create(self.actor, options["user"], role, options["days"], options["name"]))
            case "link":
                user = people.find_or_add(self.actor, options["user"], ROLES[options["role"]])
                self._print("link", links.sign_in(options["url"], tokens.issue_link(self.actor, user)))
            case "revoke":
                self._print("message", f"Revoked {tokens.revoke(self.actor, options['id'])}.")
            case _:
                self._list()

    def _print(self, name: str, value: str) -> None:
        self.result({name: value}, value)

    def _list(self) -> None:
        columns = ["id", "user", "name", "role", "expires", "used"]
        rows = [_row(token) for token in tokens.listed(self.actor)]
        if self.wants_json:
            self.print_json([dict(zip(columns, row, strict=True)) for row in rows])
        else:
            self.table([column.upper() for column in columns], map(_with_dashes, rows))
