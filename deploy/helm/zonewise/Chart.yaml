apiVersion: v2
name: zonewise
description: See, change and keep the zone placement of Kubernetes workloads
type: application
version: 0.1.0
appVersion: 0.1.0
# Its own spread rules use matchLabelKeys.
kubeVersion: ">=1.27.0-0"
