# A patch for Argo CD's ConfigMap argocd-cm. See docs/install.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.readiness.node.x-k8s.io_NodeReadinessRule: |
    local status = obj.status or {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" and status.observedGeneration == obj.metadata.generation then
        return {status = condition.status == "True" and "Healthy" or "Degraded", message = condition.message}
      end
    end
    return {status = "Progressing", message = "Waiting for node-readiness-controller"}
