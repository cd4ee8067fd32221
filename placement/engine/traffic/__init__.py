"""Where a Service's requests go: the EndpointSlice controller's hints, kube-proxy's choice, and the shares that follow.

It may use `scheduler` and `cluster`.
"""
