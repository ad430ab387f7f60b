apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: nrr-selfsigned-issuer
  namespace: nrr-system
spec:
  selfSigned: {}
