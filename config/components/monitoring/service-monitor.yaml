apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nrr-metrics-monitor
  namespace: nrr-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nrrcontroller
      control-plane: controller-manager
  endpoints:
    - port: http
