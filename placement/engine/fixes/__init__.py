"""Searches the edits and moves that mend a workload, and offers only those that have been tried on the model.

It may use every other package of the engine.
"""
