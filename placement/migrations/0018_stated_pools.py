from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("placement", "0017_fix_plan"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="stated_pools",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
