"""Moves pods: plans, the job that carries one out, schedules, and draining a zone.

Of the services, it may use `mirroring` and `base`.
"""
