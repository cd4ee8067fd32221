"""The fewest standing nodes to add, so that the pods which any one zone's loss displaces find room.

It has no simulation of its own: every answer is confirmed by drills of the cluster with the nodes added.
"""
