from argparse import ArgumentParser, BooleanOptionalAction

import msgspec

from dashboard.management import base
from placement.engine.cluster import wording
from placement.services.fleet import pool_statements, pools
from placement.services.fleet.pool_statements import Statement


def _add_statement(parser: ArgumentParser) -> None:
    """Adds a flag for each field of a Statement."""

    def add_list(flag: str, metavar: str, help_text: str) -> None:
        parser.add_argument(flag, metavar=metavar, type=base.comma_separated, default=[], help=help_text)

    parser.add_argument("name", metavar="NAME", help="the group's, as `pool list` shows it")
    add_list("--zones", "A,B", "where it can add nodes; default: where it has some")
    parser.add_argument("--max-nodes", metavar="N", type=int, help="its maximum over all zones")
    parser.add_argument("--max-per-zone", metavar="N", type=int, help="its maximum in each zone")
    parser.add_argument("--per-zone", action=BooleanOptionalAction, help="the autoscaler picks a new node's zone")
    parser.add_argument("--arrival-seconds", metavar="N", type=int, help="until a new node takes pods; default: 180")
    parser.add_argument("--like", metavar="NODE", default="", help="a node to copy, if it has none")
    add_list("--allocatable", "cpu=4,memory=15Gi", "what a new node has, instead of --like")
    add_list("--labels", "K=V", "added to a new node's")
    add_list("--taints", "K=V:EFFECT", "added to a new node's")


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        base.add_cluster(actions.add_parser("list", help="each pool, with what was read and what was assumed"))
        setting = actions.add_parser("set", help="state a pool, in place of all that was stated of it before")
        _add_statement(setting)
        base.add_insist(setting)
        base.add_cluster(setting)
        delete = actions.add_parser("delete", help="withdraw what was stated of a pool; its nodes stay")
        delete.add_argument("name", metavar="NAME")
        base.add_cluster(delete)

    def run(self) -> None:
        match self.options["action"]:
            case "set":
                self._set()
            case "delete":
                self._delete()
            case _:
                with self.last_known_cluster() as cluster:
                    found = pools.listed(self.actor, cluster)
                    self._show(found, as_json=found)

    def _set(self) -> None:
        given = {field: self.options[field] for field in Statement.__struct_fields__}
        given |= {field: pool_statements.pairs(field, given[field]) for field in ("allocatable", "labels")}
        cluster = self.fresh_cluster()
        with self.checking_names() as name_check:
            pool = pools.state(self.actor, cluster, Statement(**given), name_check)
        self._show([pool], as_json=pool)

    def _delete(self) -> None:
        cluster, name = self.cluster(), self.options["name"]
        pools.delete(self.actor, cluster, name)
        self.result({"cluster": cluster.name, "name": name}, f"Withdrew what was stated of pool {name}.")

    def _show(self, found: list[pools.Listed], as_json: object) -> None:
        if self.wants_json:
            self.print_json(msgspec.to_builtins(as_json))
            return
        if not found:
            self.say("The cluster has no worker node, no NodePool and no stated pool.")
            return
        self.table(["POOL", "KIND", "GROWTH", "ZONES", "NODES", "LIMITS"], map(_row, found))
        for pool in found:
            self.say(f"\n{pool.name}: {pool.why}" if pool.why else f"\n{pool.name}:")
            for heading, sentences in (("Read", pool.read), ("Assumed", pool.assumed)):
                for sentence in sentences:
                    self.say(f"  {heading}: {sentence}")


def _row(pool: pools.Listed) -> list[object]:
    zones = ",".join(map(wording.zone_name, pool.zones))
    return [pool.name, pool.kind, pool.growth, zones or "-", sum(pool.nodes.values()), ", ".join(pool.usage) or "-"]
