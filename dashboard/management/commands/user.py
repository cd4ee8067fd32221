import sys
from argparse import ArgumentParser

from django.contrib.auth.models import User
from django.db import transaction

from dashboard import links
from dashboard.api.people import UserSerializer
from dashboard.management import addresses, base
from placement.services.accounts import passwords, people, tokens
from placement.services.base.access import ROLES
from placement.services.base.errors import Invalid, NotFound

_ACTIONS = {
    "add": "add a user, and print a one-time sign-in link",
    "grant": "give a role, in place of any for the same cluster and namespace",
    "revoke": "take away the role for a cluster and namespace",
    "password": "set a password, read from standard input",
    "disable": "stop a user's sign-in, and end their sessions, tokens and links for good",
    "enable": "let a disabled user back in",
    "remove": "delete a user with their roles and tokens",
    "list": "list users and their roles",
}


def _read_password() -> str:
    if sys.stdin.isatty():
        raise Invalid("Pipe the password in, or let the user choose it after `zonewise token link USER`.")
    return sys.stdin.readline(1001).rstrip("\r\n")


def _way_of_signing_in(user: User) -> str:
    if people.uses_provider(user):
        return "provider"
    return "password" if user.has_usable_password() else "link"


def _roles(user: User) -> str:
    return "; ".join(str(grant) for grant in user.grants.all())


def _table_row(user: User) -> list[str]:
    state = "enabled" if user.is_active else "disabled"
    return [user.username, state, _way_of_signing_in(user), _roles(user) or "-"]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        parsers = {name: actions.add_parser(name, help=text) for name, text in _ACTIONS.items()}
        for name, action in parsers.items():
            base.add_output(action)
            if name != "list":
                action.add_argument("user", metavar="USER")
            if name in ("add", "grant", "revoke"):
                action.add_argument("--cluster", metavar="NAME", default="", help="default: all")
                action.add_argument("-n", "--namespace", metavar="NS", default="", help="default: all")
            if name in ("add", "grant"):
                base.add_insist(action)
        parsers["add"].add_argument("--role", choices=ROLES, default="viewer", help="default: viewer")
        parsers["add"].add_argument("--password-stdin", action="store_true", help="set a password and print no link")
        addresses.add_url(parsers["add"])
        parsers["grant"].add_argument("--role", choices=ROLES, required=True)

    def run(self) -> None:
        if self.options["action"] == "list":
            self._list()
        elif self.options["action"] == "add":
            self._add()
        else:
            message = self._change(people.find(self.actor, self.options["user"]))
            self.result({"message": message}, message)

    @property
    def _scope(self) -> dict[str, str]:
        return {name: self.options[name] for name in ("cluster", "namespace")}

    def _add(self) -> None:
        password = _read_password() if self.options["password_stdin"] else None
        role = ROLES[self.options["role"]]
        with self.checking_names() as name_check, transaction.atomic():
            user = people.add(self.actor, self.options["user"], role, name_check=name_check, **self._scope)
            if password is None:
                link = links.invitation(self.options["url"], tokens.issue_link(self.actor, user))
            else:
                passwords.choose(self.actor, user, password)
        message = f"Added {user.username} as {user.grants.get()}."
        if password is None:
            self.progress(f"{message} This link signs them in once, within 12 hours:")
            self.result({"message": message, "link": link}, link)
        else:
            self.result({"message": message}, message)

    def _change(self, user: User) -> str:
        """Carries the action out on an existing user, and returns what to print."""
        match self.options["action"]:
            case "grant":
                role = ROLES[self.options["role"]]
                with self.checking_names() as name_check:
                    granted = people.grant(self.actor, user, role, name_check=name_check, **self._scope)
                return f"{user} is now {granted}."
            case "revoke":
                grant = user.grants.filter(**self._scope).order_by("from_groups").first()
                if grant is None:
                    held = _roles(user) or "none"
                    raise NotFound(f"{user} has no role for exactly that --cluster and -n. Their roles: {held}.")
                people.revoke(self.actor, grant)
                return f"{user} is no longer {grant}."
            case "password":
                passwords.choose(self.actor, user, _read_password())
                return f"Set the password of {user}."
            case "remove":
                people.remove(self.actor, user)
                return f"Removed {user}."
            case action:
                enable = action == "enable"
                people.set_enabled(self.actor, user, enable)
                return f"Enabled {user}." if enable else f"Disabled {user}."

    def _list(self) -> None:
        users = people.listed(self.actor)
        if self.wants_json:
            self.print_json(UserSerializer(users, many=True).data)
            return
        self.table(["USER", "STATE", "SIGN-IN", "ROLES"], [_table_row(user) for user in users])
