from typing import Any

from django.conf import settings
from django.db import migrations

_OFTEN_AN_ADDRESS = ("preferred_username", "username", "unique_name", "upn", "name", "nickname")


def withdraw(apps: Any, schema_editor: Any) -> None:
    """Withdraws the roles that e-mail addresses gave, since nothing tells which of those had been verified.

    Sessions and tokens would keep them for months. A user whose address is verified gets them back by signing in.
    """
    claim = settings.OIDC_GROUPS_CLAIM
    if "mail" not in claim.lower() and claim not in _OFTEN_AN_ADDRESS:
        return
    grants = apps.get_model("placement", "Grant").objects.filter(from_groups=True)
    for username in sorted(set(grants.values_list("user__username", flat=True))):
        summary = f"Withdrew the roles that the {claim} claim gave {username}, until they next sign in."
        apps.get_model("placement", "Change").objects.create(actor="zonewise", action="revoke-grant", summary=summary)
    grants.delete()


class Migration(migrations.Migration):
    dependencies = [("placement", "0005_unreadable_objects")]

    operations = [migrations.RunPython(withdraw, migrations.RunPython.noop)]
