# Lifts the taint that nodes already register with for the EBS CSI driver, once that is Ready. See docs/recipes.md.
# The controller needs --extra-taint-keys=ebs.csi.aws.com/agent-not-ready.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: ebs-vendor-taint
spec:
  removeOnly: true
  csiDrivers:
    - name: ebs.csi.aws.com
  daemonSets:
    - namespace: kube-system
      name: ebs-csi-node
  enforcementMode: bootstrap-only
  # Both the key and the effect must be those of the taint that your nodes have.
  taint:
    key: ebs.csi.aws.com/agent-not-ready
    effect: NoExecute
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  holdTimeout: 10m
