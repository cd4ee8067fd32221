"""One module for each mirrored kind. Each defines a `RESOURCE`, and is found by `placement.kube.resources`."""
