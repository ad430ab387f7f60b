apiVersion: v2
name: node-readiness-controller
description: Keeps a taint on each node until a NodeReadinessRule is met
type: application
kubeVersion: ">=1.30.0-0"
version: 0.1.0
appVersion: 0.1.0
