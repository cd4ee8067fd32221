"""Adds the rest of an intent, the default that a preview follows, and the limits of a mute."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("placement", "0011_preview_operator_patch"),
    ]

    operations = [
        migrations.AddField(
            model_name="appliedpolicy",
            name="details",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="change",
            name="previous_policy_rest",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="mute",
            name="severity",
            field=models.CharField(blank=True, db_default="", default="", max_length=10),
        ),
        migrations.AddField(
            model_name="mute",
            name="until",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="preview",
            name="default",
            field=models.CharField(blank=True, db_default="", default="", max_length=63),
        ),
    ]
