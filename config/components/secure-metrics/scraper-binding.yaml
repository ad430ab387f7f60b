# The ServiceAccount comes with the monitoring component.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nrr-metrics-scraper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nrr-metrics-reader}
subjects:
  - kind: ServiceAccount
    name: nrr-metrics-scraper
    namespace: $(NRR_METRICS_NAMESPACE)
