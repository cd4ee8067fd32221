"""The only code that talks to a cluster: read, decode, patch and evict, with errors of our own.

It may use the engine, and nothing of Django.
"""
