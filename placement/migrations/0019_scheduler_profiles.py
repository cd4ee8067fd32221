from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("placement", "0018_stated_pools"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="scheduler_profiles",
            field=models.JSONField(db_default={}, default=dict),
        ),
    ]
