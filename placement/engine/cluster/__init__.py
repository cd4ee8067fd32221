"""What a cluster is: its objects, their kinds and selectors, and the snapshot that holds them.

It uses nothing else of Zonewise.
"""
