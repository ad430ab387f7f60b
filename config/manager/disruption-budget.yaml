apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nrr-controller-manager
  namespace: nrr-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      control-plane: controller-manager
