"""What a set of manifests would make worse: applies them to a snapshot, and compares the judgements before and after.

It may use every other package of the engine.
"""
