"""Tells other systems what happened: notifications, and metrics with the counts behind them.

Of the services, it may use `mirroring` and `base`.
"""
