"""What would happen: rollouts, outages, why a pod is Pending, and whether an edit does harm.

It may use `constraints`, `scheduler` and `cluster`.
"""
