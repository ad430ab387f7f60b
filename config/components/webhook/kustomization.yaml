# The validating webhook. List the cert-manager component too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - webhook.yaml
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
