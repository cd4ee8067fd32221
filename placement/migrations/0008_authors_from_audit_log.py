"""Gives each schedule and default the author that the audit log names."""

from typing import Any

from django.conf import settings
from django.db import migrations

# No user has this id, so what a removed user saved is paused.
_REMOVED_USER = 0


def _last_save(saves: Any, row: Any) -> Any:
    """Returns the audit row that left the row as it is, or None if that cannot be told."""
    named = saves.filter(cluster=row.cluster, namespace=row.namespace, after__name=row.name)
    matching = []
    for save in named.order_by("-pk"):
        if all(getattr(row, field, value) == value for field, value in save.after.items()):
            matching.append(save)
    # Audit rows hold no id, and schedules may share a name.
    namesakes = type(row).objects.filter(cluster=row.cluster, namespace=row.namespace, name=row.name)
    if namesakes.count() > 1 and len({save.actor for save in matching}) > 1:
        return None
    return matching[0] if matching else None


def _user_id(apps: Any, save: Any) -> int | None:
    """Returns the id of the user who saved. One who was removed since is not whoever has their name now."""
    removals = apps.get_model("placement", "Change").objects.filter(action="remove-user", pk__gt=save.pk)
    if removals.filter(summary=f"Removed {save.actor}.").exists():
        return _REMOVED_USER
    user = apps.get_model(settings.AUTH_USER_MODEL).objects.filter(username=save.actor).first()
    return user.pk if user else None


def name_authors(apps: Any, schema_editor: Any) -> None:
    for model, action in (("Schedule", "save-schedule"), ("DefaultPolicy", "save-default")):
        saves = apps.get_model("placement", "Change").objects.filter(action=action)
        for row in apps.get_model("placement", model).objects.filter(author=""):
            if save := _last_save(saves, row):
                row.author = save.actor
                row.author_user_id = _user_id(apps, save)
                row.save(update_fields=["author", "author_user_id"])


class Migration(migrations.Migration):
    dependencies = [
        ("placement", "0007_authors_and_plan_reports"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [migrations.RunPython(name_authors, migrations.RunPython.noop)]
