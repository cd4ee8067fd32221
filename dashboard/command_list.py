"""What each command is for. It imports nothing, so that `zonewise --help` answers at once."""

_GROUPS = {
    "Check": {
        "verify": "Judge every workload against its objective for the loss of a zone; exit 1 unless all pass",
        "gate": "Judge manifests before they are applied, and exit 1 if they make zone placement worse",
        "report": "List workloads by zone, worst first, with their verdicts and findings",
        "pending": "Explain each Pending pod zone by zone, with what would let it run",
        "drill": "Predict what losing a zone, or some nodes, would do",
        "capacity": "Work out the fewest nodes to add, so that no pod lacks room after a zone's loss",
        "traffic": "Show how much of each Service's traffic crosses zones, and its busiest pod's load",
        "evidence": "Write how each objective fared over a period, for an auditor",
    },
    "Change": {
        "fix": "Find the least disruptive edits and moves that clear the findings, take them, and verify",
        "apply": "Preview a constraint line, patch the workload and follow its rollout",
        "undo": "Take back the last change to a workload",
        "export": "Print a change for Kustomize, Helm or kubectl, or write it into a checkout",
        "rebalance": "Plan the fewest evictions that meet the spread rules, and carry them out",
        "drain": "Cordon a zone and move out what can move; `restore` brings it back",
        "restore": "Uncordon the nodes that a drain cordoned, and offer a rebalance",
        "job": "List, show and cancel jobs, or run those that wait",
    },
    "Decide": {
        "objective": "Say what workloads must withstand when a zone is lost, or exempt them",
        "policy": "Set, apply, export and import default policies",
        "mute": "Mute one finding of a workload, or unmute it",
        "group": "List or declare groups of per-zone StatefulSets, or split one into them",
    },
    "Set up": {
        "demo": "Run the dashboard on a sandbox cluster with example workloads",
        "serve": "Run the dashboard, with its worker and beat",
        "cluster": "Add, import, list, configure, save or remove clusters",
        "pool": "List the node pools, or state the zones and maximum of one that an autoscaler looks after",
        "sync": "Refresh the mirror and its analysis",
        "user": "Add, list, disable or remove users, and grant them roles",
        "token": "Create, list or revoke API tokens, or make a sign-in link",
        "notify": "Send a test notification, or list recent ones",
        "prepare": "Wait for the database and migrate it; safe to run from many processes at once",
        "completion": "Print the script that completes commands and flags in bash, zsh or fish",
    },
}
SUMMARIES = {name: summary for commands in _GROUPS.values() for name, summary in commands.items()}


def usage(program: str) -> str:
    lines = [f"usage: {program} COMMAND [options]"]
    for title, commands in _GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:<11} {summary}" for name, summary in commands.items())]
    first_answer = f"For a first answer, with nothing stored: {program} verify --kubeconfig ~/.kube/config"
    return "\n".join([*lines, "", f"`{program} COMMAND --help` describes each.", first_answer])
