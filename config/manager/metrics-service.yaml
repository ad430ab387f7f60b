apiVersion: v1
kind: Service
metadata:
  name: nrr-metrics-service
  namespace: nrr-system
spec:
  ports:
    - {name: http, port: 8080, targetPort: 8080}
