"""The model of kube-scheduler: which nodes fit a pod, how spread is counted, and which node scores best.

It may use `cluster`.
"""
