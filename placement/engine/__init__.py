"""The model of a cluster and its scheduler: frozen values in, values with reasons out. No Django, I/O or clock.

From the top: `findings` and `rebalance`; `predict`; `constraints`; `scheduler`; `cluster`. Each may use those below it.
"""
