# Holds a new node until every DaemonSet that tolerates the taint is Ready on it, so that workloads cannot take
# their room. See docs/general-pool.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: every-daemonset
spec:
  daemonSetSelectors:
    - name: all
      # List the DaemonSets that tolerate the taint, and that a node should not wait for.
      except:
        - {namespace: default, name: experiment}
  enforcementMode: bootstrap-only
  taint:
    key: readiness.k8s.io/daemonsets
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  # Nodes that are already in service are left alone.
  disruptionBudget: 0
  # Any team's DaemonSet can be broken, and that must not stop the cluster from growing.
  holdTimeout: 5m
  timeoutAction: Release
