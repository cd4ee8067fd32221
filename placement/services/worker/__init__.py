"""What runs in the background: claiming and running jobs, polls, forecasts and retention.

It may use every other package of services, and none uses it.
"""
