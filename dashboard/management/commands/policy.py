from argparse import ArgumentParser, BooleanOptionalAction

from dashboard.api.findings import MuteSerializer
from dashboard.api.fleet import BatchSerializer, DefaultSerializer, PolicySerializer
from dashboard.api.jobs import job_as_json
from dashboard.management import base, lines
from placement.engine.cluster import wording
from placement.models import AppliedPolicy, Batch, Cluster, DefaultPolicy
from placement.services.base import documents
from placement.services.base.errors import NotFound
from placement.services.editing import policies
from placement.services.fleet import batches, defaults, policy_files, setbacks
from placement.services.mirroring import mutes, sync
from placement.services.worker import runner


def _add_settings(parser: ArgumentParser) -> None:
    parser.add_argument("--constraints", metavar="LINE")
    parser.add_argument("-n", "--namespace", metavar="NS")
    parser.add_argument("-l", "--selector", metavar="LABELS")
    parser.add_argument("--mode", choices=DefaultPolicy.Mode.values)
    parser.add_argument("--window", dest="windows", action="append", help='such as "Mon-Fri 22:00-06:00"; repeatable')
    parser.add_argument("--time-zone", metavar="ZONE")
    for name in ("system", "sole-replicas", "recreate"):
        parser.add_argument(f"--include-{name}", action=BooleanOptionalAction)


def _table_row(default: DefaultPolicy) -> list[str]:
    mode = f"halted: {default.halted}" if default.halted else default.mode
    if back_off := setbacks.back_off_of(default):
        mode = f"backing off until {back_off.until:%H:%M} UTC: Job {back_off.job}: {back_off.reason}"
    if pause := defaults.pause_of(default):
        mode = f"{mode}: {pause.message}"
    return [default.name, default.namespace or "-", default.selector or "-", default.constraints, mode]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        change = actions.add_parser("set", help="create or change a default, and lift a halt")
        apply = actions.add_parser("apply", help="preview a default over its workloads, and roll them")
        retry = actions.add_parser(
            "retry", help="lift a halt or a back-off, or take up a workload that was given up on"
        )
        delete = actions.add_parser("delete", help="delete a default; workloads keep their rules")
        scheduler = actions.add_parser("scheduler-config", help="print a default as a KubeSchedulerConfiguration")
        imported = actions.add_parser("import", help="read a policy file; patches nothing")
        listing = actions.add_parser("list", help="list defaults")
        export = actions.add_parser("export", help="print a policy file")
        forget = actions.add_parser("forget", help="drop a workload's policy, and end its delivery through Git")
        for action in (change, apply, retry, delete, scheduler):
            action.add_argument("name", metavar="NAME")
        for action in (change, apply, retry, delete, scheduler, imported, listing, export):
            base.add_cluster(action)
        for action in (apply, imported):
            action.add_argument("--dry-run", action="store_true", help="change nothing")
        for action in (change, imported):
            base.add_insist(action)
        instead = listing.add_mutually_exclusive_group()
        instead.add_argument("--workloads", action="store_true", help="list the workloads' policies instead")
        instead.add_argument("--mutes", action="store_true", help="list the muted findings instead")
        base.add_workload(forget)
        _add_settings(change)
        retry.add_argument("workload", metavar="KIND/NAME", nargs="?", type=base.kind_and_name)
        retry.add_argument("-n", "--namespace", metavar="NS", default="default")
        apply.add_argument(
            "--at-once", type=int, default=batches.AT_ONCE, metavar="N", help="workloads that roll together"
        )
        imported.add_argument(
            "--prune", action="store_true", help="delete the objectives, exemptions and pools that its lists leave out"
        )
        imported.add_argument("file", metavar="FILE", help="- for standard input")

    def _default(self, cluster: Cluster) -> DefaultPolicy:
        """Returns the default that NAME names. Only `set` may name a new one, which is returned unsaved."""
        found = {default.name: default for default in self.actor.visible(DefaultPolicy).filter(cluster=cluster.name)}
        name = self.options["name"]
        if name not in found and self.options["action"] != "set":
            raise NotFound(f"There is no default {name}.{wording.did_you_mean(name, found)}")
        return found.get(name) or DefaultPolicy(cluster=cluster.name)

    def run(self) -> None:
        action = self.options["action"]
        # Turning enforcement off, or saving the policies, must work while the cluster is down.
        needs_fresh_mirror = action in ("apply", "import", "scheduler-config")
        cluster = self.fresh_cluster() if needs_fresh_mirror else self.cluster()
        match action:
            case "set":
                self._set(cluster)
            case "apply":
                self._apply(cluster)
            case "retry":
                self._retry(cluster)
            case "delete":
                defaults.delete(self.actor, self._default(cluster))
                self.result({"deleted": self.options["name"]}, f"Deleted default {self.options['name']}.")
            case "forget":
                policies.forget(self.actor, cluster, self.key)
                self.result({"forgotten": self.key._asdict()}, f"Forgot the policy of {self.key}.")
            case "scheduler-config":
                self.print_yaml(defaults.as_scheduler_configuration(cluster, self._default(cluster)))
            case "export":
                self.print_yaml(policy_files.export(self.actor, cluster))
            case "import":
                self._import(cluster)
            case _ if self.options["workloads"]:
                self._list_of_workloads(self.fresh_cluster())
            case _ if self.options["mutes"]:
                self._list_mutes(self.fresh_cluster())
            case _:
                self._list(cluster)

    def _set(self, cluster: Cluster) -> None:
        changes = {name: self.options[name] for name in defaults.FIELDS if self.options[name] is not None}
        if "windows" in changes:
            # So that --window "" clears them.
            changes["windows"] = [window for window in changes["windows"] if window]
        with self.checking_names() as name_check:
            default = defaults.save(self.actor, self._default(cluster), name_check=name_check, **changes)
        message = f"Saved default {default.name}: {default.constraints} ({default.mode})."
        self.result(DefaultSerializer(default).data, message)

    def _retry(self, cluster: Cluster) -> None:
        default = self._default(cluster)
        if self.options["workload"]:
            sync.fresh(cluster)
            setbacks.retry_workload(self.actor, default, self.key)
            message = f"Default {default.name} may be applied to {self.key} again."
        else:
            setbacks.retry(self.actor, default)
            message = f"Default {default.name} is neither halted nor backing off."
        self.result(DefaultSerializer(default).data, message)

    def _import(self, cluster: Cluster) -> None:
        dry_run = self.options["dry_run"]
        data = base.read_file(self.options["file"], documents.LARGEST)
        with self.checking_names() as name_check:
            changes = policy_files.import_file(
                self.actor, cluster, data, dry_run=dry_run, name_check=name_check, prune=self.options["prune"]
            )
        report = list(changes)
        if dry_run:
            report.append("Dry run: nothing was kept.")
        self.result({"changes": changes}, "\n".join(report) or "Nothing changed.")

    def _list(self, cluster: Cluster) -> None:
        visible = self.actor.visible(DefaultPolicy).filter(cluster=cluster.name)
        if self.wants_json:
            self.print_json(DefaultSerializer(visible, many=True).data)
            return
        self.table(["NAME", "NAMESPACE", "LABELS", "CONSTRAINTS", "MODE"], [_table_row(default) for default in visible])

    def _list_of_workloads(self, cluster: Cluster) -> None:
        visible = self.actor.visible(AppliedPolicy).filter(cluster=cluster.name).order_by("namespace", "name", "kind")
        rows = policies.with_status(visible)
        if self.wants_json:
            self.print_json(PolicySerializer(rows, many=True).data)
            return
        cells = []
        for policy in rows:
            delivery = "git" if policy.through_git else "cluster"
            cells.append([policy.key, policy.status, delivery, policy.default or "-", policy.constraints])
        self.table(["WORKLOAD", "STATUS", "DELIVERY", "DEFAULT", "CONSTRAINTS"], cells)

    def _list_mutes(self, cluster: Cluster) -> None:
        rows = mutes.listed(self.actor, cluster.name)
        if self.wants_json:
            self.print_json(MuteSerializer(rows, many=True).data)
            return
        cells = [[mute.key, mute.code, mute.status, mute.until or "-", mute.actor, mute.reason] for mute in rows]
        self.table(["WORKLOAD", "CODE", "STATUS", "UNTIL", "BY", "REASON"], cells)

    def _apply(self, cluster: Cluster) -> None:
        default = self._default(cluster)
        runner.make_way(cluster.name, self.unless_dry_run(*batches.unsettled_under(default)), self.progress)
        batch = batches.preview(self.actor, cluster, default)
        if not self.wants_json:
            self._show_batch(batch)
        job = None
        if not self.options["dry_run"]:
            job = batches.start(self.actor, batch, self.options["at_once"])
            job = runner.run_and_wait(job, self.progress)
        if self.wants_json:
            self.print_json({**BatchSerializer(batch).data, "job": job_as_json(job)})
        if job:
            self.conclude(job)

    def _show_batch(self, batch: Batch) -> None:
        self.say(f"{batch.default} is due for {wording.plural(batch.previews.count(), 'workload')}.")
        for preview in batch.previews.order_by("pk"):
            restarted = wording.plural(preview.rollout["restarted"], "pod")
            self.say(f"\n{preview.key}: {preview.constraints}; {restarted} will restart.\n{preview.diff}")
            for warning in preview.warnings:
                self.say(lines.problem(warning))
            for line in lines.objective_changes(preview.objectives):
                self.say(line)
        for skip in batch.skipped:
            self.say(lines.skip(skip))
