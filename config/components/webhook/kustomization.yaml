# The validating webhook. List the cert-manager component too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - webhook.yaml
# kustomize warns that vars is deprecated. But `replacements` would run before an overlay's `namespace:`, and miss it.
vars:
  - name: NRR_WEBHOOK_NAMESPACE
    objref: {apiVersion: cert-manager.io/v1, kind: Certificate, name: nrr-serving-cert}
    fieldref: {fieldPath: metadata.namespace}
configurations:
  - namespace-fields.yaml
patches:
  - target: {kind: Deployment, name: "nrr-controller-manager(-strict)?"}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-webhook}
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
                  - {name: webhook-server, containerPort: 9443, protocol: TCP}
                volumeMounts:
                  - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
            volumes:
              - name: cert
                secret: {secretName: webhook-server-certs}
