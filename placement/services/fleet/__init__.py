"""Policies for many workloads at once: defaults, batches, groups and policy files.

It may use every package of services but `worker` and `fixing`.
"""
