from argparse import ArgumentParser

from dashboard.api.objectives import ExemptionSerializer, ObjectiveSerializer
from dashboard.management import base
from placement.engine.cluster.declared import Target
from placement.models import Cluster
from placement.services.mirroring import workloads
from placement.services.objectives import exemptions, objectives, targets


def _add_target(parser: ArgumentParser) -> None:
    """Adds the flags that `Command._target` reads, and then --cluster and --output."""
    parser.add_argument(
        "workload", metavar="KIND/NAME", nargs="?", type=base.kind_and_name, help="a workload, or group/NAME"
    )
    parser.add_argument("-n", "--namespace", metavar="NS", help="by itself, every workload there")
    parser.add_argument("-l", "--selector", help="workloads with these labels; without -n, in all namespaces")
    base.add_cluster(parser)


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        setting = actions.add_parser("set", help="set an objective, in place of any for the same target")
        _add_target(setting)
        setting.add_argument(
            "--require", metavar="LINE", required=True, help="such as 'keep=majority recover=10m room=standing'"
        )
        base.add_insist(setting)
        listing = actions.add_parser("list", help="the objectives and exemptions that are set in Zonewise")
        base.add_namespaces(listing)
        base.add_cluster(listing)
        _add_target(actions.add_parser("delete", help="delete an objective"))
        exempt = actions.add_parser("exempt", help="excuse workloads from their objective for a time")
        _add_target(exempt)
        exempt.add_argument("--reason", help="why it is acceptable to miss the objective")
        exempt.add_argument("--until", type=base.day, metavar="DATE", help="the exemption's last day, in UTC")
        exempt.add_argument("--off", action="store_true", help="end the exemption now")
        base.add_insist(exempt)

    def run(self) -> None:
        match self.options["action"]:
            case "set":
                self._set()
            case "delete":
                self._delete()
            case "exempt" if self.options["off"]:
                self._end_exemption()
            case "exempt":
                self._exempt()
            case _:
                self._list()

    def _target(self) -> Target:
        workload, namespace, selector = (self.options[name] for name in ("workload", "namespace", "selector"))
        # A script's unset variable must not widen the target.
        for flag, text in (("-n", namespace), ("-l", selector)):
            if text is not None and not text.strip():
                self.fail(f"{flag} is empty. Give it a value, or leave it out.", base.BAD_USAGE)
        if workload and selector:
            self.fail("Give KIND/NAME or -l, and not both.", base.BAD_USAGE)
        if workload:
            return Target(*self.workload_in(namespace or ""))
        if not (namespace or selector):
            self.fail("Say what it is for: KIND/NAME -n NS, or -n NS, or -l SELECTOR.", base.BAD_USAGE)
        return Target(namespace or "", selector=selector or "")

    def _set(self) -> None:
        target = self._target()
        cluster = self.fresh_cluster()
        with self.checking_names() as name_check:
            row = objectives.save(self.actor, cluster, target, self.options["require"], name_check)
        self.result(ObjectiveSerializer(row).data, f"Set the objective of {row.subject} to {row.line}.")
        self._tell_results(cluster, row.target)

    def _delete(self) -> None:
        target = self._target()
        cluster = self.cluster()
        row = objectives.find(self.actor, cluster.name, target)
        objectives.delete(self.actor, row)
        self.result(ObjectiveSerializer(row).data, f"Deleted the objective of {row.subject}.")
        self._tell_results(cluster, row.target)

    def _exempt(self) -> None:
        target, reason, until = self._target(), self.options["reason"], self.options["until"]
        if reason is None or until is None:
            self.fail("An exemption takes both --reason and --until. To end one, give --off.", base.BAD_USAGE)
        cluster = self.fresh_cluster()
        with self.checking_names() as name_check:
            row = exemptions.exempt(self.actor, cluster, target, reason, until, name_check)
        self.result(ExemptionSerializer(row).data, f"Exempted {row.subject} through {row.last_day} (UTC).")

    def _end_exemption(self) -> None:
        target = self._target()
        if self.options["reason"] is not None or self.options["until"]:
            self.fail("--off goes without --reason and --until.", base.BAD_USAGE)
        cluster = self.cluster()
        row = exemptions.find(self.actor, cluster.name, target)
        exemptions.end(self.actor, row)
        self.result(ExemptionSerializer(row).data, f"Ended the exemption of {row.subject}.")
        self._tell_results(cluster, row.target)

    def _tell_results(self, cluster: Cluster, target: Target) -> None:
        # If a slow sync was in the way, the stored results are still the old ones.
        if self.wants_json or cluster.analysis_due:
            return
        for workload in targets.named_workloads(self.actor, cluster, target):
            if judged := workload.judged:
                self.say(f"{workload.key}: {judged.result} against {judged.objective}. {judged.summary}")

    def _list(self) -> None:
        with self.last_known_cluster() as cluster:
            declared = objectives.listed(self.actor, cluster.name)
            exempt = exemptions.listed(self.actor, cluster.name)
            if namespaces := self.options["namespace"]:
                # An orphaned row's namespace may be gone, and is no mistake.
                known = {row.namespace for row in declared} | {row.namespace for row in exempt}
                workloads.check_namespaces(self.actor, cluster, set(namespaces) - known)
                declared = declared.filter(namespace__in=["", *namespaces])
                exempt = exempt.filter(namespace__in=["", *namespaces])
            if self.wants_json:
                rows = [{"type": "objective", **ObjectiveSerializer(row).data} for row in declared]
                self.print_json(rows + [{"type": "exemption", **ExemptionSerializer(row).data} for row in exempt])
                return
            if declared:
                cells = [[row.subject, row.line, row.author, row.status] for row in declared]
                self.table(["FOR", "OBJECTIVE", "AUTHOR", "STATUS"], cells)
            else:
                self.say("No objective is set in Zonewise. Annotations and the defaults apply.")
            if exempt:
                self.say()
                cells = [[row.subject, str(row.last_day), row.author, row.status, row.reason] for row in exempt]
                self.table(["EXEMPT", "THROUGH (UTC)", "AUTHOR", "STATUS", "REASON"], cells)
