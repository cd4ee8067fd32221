import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("placement", "0001_initial")]

    operations = [
        migrations.AlterModelTable(name="watch", table="placement_watch"),
        migrations.RenameModel(old_name="Watch", new_name="AlertCursor"),
        migrations.AlterField(
            model_name="alertcursor",
            name="cluster",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                related_name="alert_cursor",
                serialize=False,
                to="placement.cluster",
            ),
        ),
    ]
