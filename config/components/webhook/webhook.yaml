apiVersion: v1
kind: Service
metadata:
  name: nrr-webhook-service
  namespace: nrr-system
spec:
  selector:
    app.kubernetes.io/name: nrrcontroller
    control-plane: controller-manager
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: nrr-serving-cert
  namespace: nrr-system
spec:
  secretName: webhook-server-certs
  subject: {organizations: [node-readiness-controller]}
  dnsNames:
    - nrr-webhook-service.$(NRR_WEBHOOK_NAMESPACE).svc
    - nrr-webhook-service.$(NRR_WEBHOOK_NAMESPACE).svc.cluster.local
  issuerRef: {kind: Issuer, name: nrr-selfsigned-issuer}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: nrr-validating-webhook-configuration
  annotations:
    cert-manager.io/inject-ca-from: $(NRR_WEBHOOK_NAMESPACE)/nrr-serving-cert
webhooks:
  - name: vnodereadinessrule.readiness.node.x-k8s.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service:
        name: nrr-webhook-service
        namespace: nrr-system
        path: /validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule
    rules:
      - apiGroups: [readiness.node.x-k8s.io]
        apiVersions: [v1alpha1]
        resources: [nodereadinessrules]
        operations: [CREATE, UPDATE]
    # So that a finalizer can go while the controller is down.
    matchConditions:
      - name: spec-changes
        expression: oldObject == null || object.spec != oldObject.spec
