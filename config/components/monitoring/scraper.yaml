# Who Prometheus is when it scrapes secure metrics. Without the secure-metrics component, the account may do nothing.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nrr-metrics-scraper
  namespace: nrr-system
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: nrr-metrics-scraper-token
  namespace: nrr-system
  annotations:
    kubernetes.io/service-account.name: nrr-metrics-scraper
