apiVersion: v2
name: node-readiness-controller
description: Keeps a taint on each node until a NodeReadinessRule is met
type: application
kubeVersion: ">=1.30.0-0"
# `make crds` copies these from Cargo.toml.
version: 0.2.0
appVersion: 0.2.0
