"""What is wrong with a workload's placement: three verdicts, and findings with their causes and fixes.

It may use `objectives` and the packages below that, but not `rebalance`.
"""
