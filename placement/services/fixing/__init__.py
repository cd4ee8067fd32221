"""Fixes: one preview of the tried steps for a workload, a namespace or a cluster, and the job that takes them.

It may use every package of services but `worker` and `fleet`.
"""
