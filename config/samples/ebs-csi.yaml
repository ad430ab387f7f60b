# Holds a new node until the EBS CSI driver is Ready and has registered on it. See docs/recipes.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: ebs-csi
spec:
  csiDrivers:
    - name: ebs.csi.aws.com
  daemonSets:
    - namespace: kube-system
      name: ebs-csi-node
  enforcementMode: bootstrap-only
  taint:
    key: readiness.k8s.io/ebs-csi
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
    # The driver's DaemonSet does not run on these.
    matchExpressions:
      - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate, auto, hybrid]}
  # Nodes that are already in service are left alone.
  disruptionBudget: 0
  holdTimeout: 10m
