"""Answers questions from the mirror and changes no cluster: drills, safety, outages, history and the map.

Of the services, it may use `mirroring` and `base`.
"""
