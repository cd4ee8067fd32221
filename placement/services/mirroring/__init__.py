"""Registers clusters, connects to them, and keeps their mirror and its analysis up to date.

Of the services, it may use `base`.
"""
