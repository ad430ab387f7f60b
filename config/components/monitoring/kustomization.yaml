# A ServiceMonitor and alerts, for the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - scraper.yaml
  - alerts.yaml
