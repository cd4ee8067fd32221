"""The use cases. A service takes an actor, checks its permission, does the work and writes the audit row.

From the top: `worker`; `fleet`, `fixing` and `gating`; `editing`, `rebalance`, `reports`, `monitoring`, `accounts` and
`demo`; `objectives`; `mirroring` and `checkout`; `base`. Each may use those below it, and the models, `kube` and the
engine.
"""
