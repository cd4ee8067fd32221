"""What a workload must withstand when a zone is lost, and the one judgement of whether it would.

It may use `predict`, `traffic` and the packages below those.
"""
