# Metrics over HTTPS, for callers bound to nrr-metrics-reader. List the cert-manager component too, and list the
# monitoring component, if you use it, before this one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - secure-metrics.yaml
  - scraper-binding.yaml
# kustomize warns that vars is deprecated. But `replacements` would run before an overlay's `namespace:`, and miss it.
vars:
  - name: NRR_METRICS_NAMESPACE
    objref: {apiVersion: cert-manager.io/v1, kind: Certificate, name: nrr-metrics-certs}
    fieldref: {fieldPath: metadata.namespace}
configurations:
  - namespace-fields.yaml
patches:
  - target: {kind: Deployment, name: "nrr-controller-manager(-strict)?"}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/0, value: "--metrics-bind-address=:8080"}
      - {op: replace, path: /spec/template/spec/containers/0/args/0, value: "--metrics-bind-address=:8443"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --metrics-secure}
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --metrics-cert-dir=/tmp/k8s-metrics-server/metrics-certs
  - target: {kind: Deployment, name: "nrr-controller-manager(-strict)?"}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: nrr-controller-manager, namespace: nrr-system}
      spec:
        template:
          spec:
            containers:
              - name: manager
                ports:
                  - {containerPort: 8080, protocol: TCP, $patch: delete}
                  - {name: metrics, containerPort: 8443, protocol: TCP}
                volumeMounts:
                  - {name: metrics-certs, mountPath: /tmp/k8s-metrics-server/metrics-certs, readOnly: true}
            volumes:
              - name: metrics-certs
                secret: {secretName: metrics-server-cert, optional: true}
  - target: {kind: Service, name: nrr-metrics-service}
    patch: |
      - {op: replace, path: /spec/ports, value: [{name: https, port: 8443, targetPort: 8443}]}
  - target: {kind: ServiceMonitor}
    patch: |
      - op: replace
        path: /spec/endpoints/0
        value:
          port: https
          scheme: https
          authorization:
            credentials: {name: nrr-metrics-scraper-token, key: token}
          tlsConfig:
            serverName: nrr-metrics-service.$(NRR_METRICS_NAMESPACE).svc
            ca: {secret: {name: metrics-server-cert, key: ca.crt}}
