"""What an operator asks for: the policy, its constraint line, and the edit that writes it into a workload.

It may use `scheduler` and `cluster`.
"""
