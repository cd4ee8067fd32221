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
        migrations.AddField(
            model_name="cluster",
            name="mirror_version",
            field=models.CharField(blank=True, db_default="", default="", max_length=32),
        ),
        migrations.CreateModel(
            name="OtherObject",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.CharField(blank=True, max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("value", models.TextField()),
                ("kind", models.CharField(max_length=63)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="placement.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["cluster_id", "namespace", "name"],
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "kind", "namespace", "name"), name="otherobject_identity"
                    )
                ],
            },
        ),
    ]
