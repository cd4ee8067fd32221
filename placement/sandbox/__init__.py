"""A real Kubernetes control plane on loopback with stand-in kubelets, for the demo and the tests.

It may use `kube` and the engine.
"""
