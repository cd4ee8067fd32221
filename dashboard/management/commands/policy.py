from argparse import ArgumentParser, BooleanOptionalAction

from dashboard.api.fleet import BatchSerializer, DefaultSerializer
from dashboard.api.jobs import JobSerializer
from dashboard.management import base
from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.models import Cluster, DefaultPolicy
from placement.services.base import documents
from placement.services.base.errors import NotFound
from placement.services.editing import policies
from placement.services.fleet import batches, defaults, policy_files
from placement.services.worker import runner


class Command(base.Command):
    help = "Set, apply, export and import default policies"

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        change = actions.add_parser("set", help="create or change a default, and lift a halt")
        apply = actions.add_parser("apply", help="preview a default over its workloads, and roll them")
        delete = actions.add_parser("delete", help="delete a default; workloads keep their rules")
        scheduler = actions.add_parser("scheduler-config", help="print a default as a KubeSchedulerConfiguration")
        imported = actions.add_parser("import", help="read a policy file; patches and deletes nothing")
        others = (
            actions.add_parser("list", help="list defaults"),
            actions.add_parser("export", help="print a policy file"),
        )
        for each in (change, apply, delete, scheduler):
            each.add_argument("name", metavar="NAME")
        for each in (change, apply, delete, scheduler, imported, *others):
            base.add_cluster(each)
        for each in (apply, imported):
            each.add_argument("--dry-run", action="store_true", help="change nothing")
        base.add_workload(
            actions.add_parser("forget", help="drop a workload's policy, and end its delivery through Git")
        )
        change.add_argument("--constraints", metavar="LINE")
        change.add_argument("-n", "--namespace", metavar="NS")
        change.add_argument("-l", "--selector", metavar="LABELS")
        change.add_argument("--mode", choices=DefaultPolicy.Mode.values)
        change.add_argument(
            "--window", dest="windows", action="append", help='such as "Mon-Fri 22:00-06:00"; repeatable'
        )
        change.add_argument("--time-zone", metavar="ZONE")
        for name in ("system", "sole-replicas", "recreate"):
            change.add_argument(f"--include-{name}", action=BooleanOptionalAction)
        apply.add_argument(
            "--at-once", type=int, default=batches.AT_ONCE, metavar="N", help="workloads that roll together"
        )
        imported.add_argument("file", metavar="FILE", help="- for standard input")

    def _default(self, cluster: Cluster) -> DefaultPolicy:
        found = {each.name: each for each in self.actor.visible(DefaultPolicy).filter(cluster=cluster.name)}
        name = self.options["name"]
        if name not in found and self.options["action"] != "set":
            raise NotFound(f"There is no default {name}.{wording.did_you_mean(name, found)}")
        return found.get(name) or DefaultPolicy(cluster=cluster.name)

    def run(self) -> None:
        options, actor = self.options, self.actor
        # Turning enforcement off, or saving the policies, must work while the cluster is down.
        cluster = (
            self.fresh_cluster() if options["action"] in ("apply", "import", "scheduler-config") else self.cluster()
        )
        match options["action"]:
            case "set":
                changes = {name: options[name] for name in defaults.FIELDS if options[name] is not None}
                changes |= {"windows": list(filter(None, changes["windows"]))} if "windows" in changes else {}
                default = defaults.save(actor, self._default(cluster), **changes)
                self.result(
                    DefaultSerializer(default).data,
                    f"Saved default {default.name}: {default.constraints} ({default.mode}).",
                )
            case "apply":
                self._apply(cluster)
            case "delete":
                defaults.delete(actor, self._default(cluster))
                self.result({"deleted": options["name"]}, f"Deleted default {options['name']}.")
            case "forget":
                policies.forget(actor, cluster, self.key)
                self.result({"forgotten": self.key._asdict()}, f"Forgot the policy of {self.key}.")
            case "scheduler-config":
                self.print_yaml(defaults.as_scheduler_configuration(cluster, self._default(cluster)))
            case "export":
                self.print_yaml(policy_files.export(actor, cluster))
            case "import":
                data = base.read_file(options["file"], documents.LARGEST)
                saved = policy_files.import_file(actor, cluster, data, dry_run=options["dry_run"])
                self.result(
                    {"changes": saved},
                    "\n".join([*saved, *["Dry run: nothing was kept."] * options["dry_run"]]) or "Nothing changed.",
                )
            case _:
                self._list(cluster)

    def _list(self, cluster: Cluster) -> None:
        found = self.actor.visible(DefaultPolicy).filter(cluster=cluster.name)
        if self.wants_json:
            self.print_json(DefaultSerializer(found, many=True).data)
            return
        rows = [
            [
                each.name,
                each.namespace or "-",
                each.selector or "-",
                each.constraints,
                f"halted: {each.halted}" if each.halted else each.mode,
            ]
            for each in found
        ]
        self.table(["NAME", "NAMESPACE", "LABELS", "CONSTRAINTS", "MODE"], rows)

    def _apply(self, cluster: Cluster) -> None:
        batch = batches.preview(self.actor, cluster, self._default(cluster))
        if not self.wants_json:
            self.say(f"{batch.default} is due for {wording.plural(batch.previews.count(), 'workload')}.")
            for each in batch.previews.order_by("pk"):
                self.say(
                    f"\n{each.key}: {each.constraints}; "
                    f"{wording.plural(each.rollout['restarted'], 'pod')} will restart.\n{each.diff}"
                )
                for warning in each.warnings:
                    self.say(f"{warning['code']}: {warning['message']}")
            for skip in batch.skipped:
                self.say(f"{Key(skip['namespace'], skip['kind'], skip['name'])}: {skip['code']}: {skip['reason']}")
        job = (
            None
            if self.options["dry_run"]
            else runner.run_and_wait(batches.start(self.actor, batch, self.options["at_once"]), self.progress)
        )
        if self.wants_json:
            self.print_json(
                {**BatchSerializer(batch).data, "job": job and JobSerializer(job, context={"request": None}).data}
            )
        if job:
            self.conclude(job)
