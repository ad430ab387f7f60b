apiVersion: v1
kind: Namespace
metadata:
  name: nrr-system
