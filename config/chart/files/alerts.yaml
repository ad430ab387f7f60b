# Each runbook_url is a path in this repository. Put the address of your own copy before it.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nrr-alerts
  namespace: nrr-system
spec:
  groups:
    - name: node-readiness
      rules:
        - alert: NodeReadinessNodeHeldTooLong
          expr: max by (rule) (node_readiness_oldest_hold_seconds) > 900
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "Rule {{ $labels.rule }} has held a node for over 15 minutes. Run: kubectl readiness status {{ $labels.rule }}"
            runbook_url: docs/runbook.md#nodereadinessnodeheldtoolong
        - alert: NodeReadinessHoldTimedOut
          expr: max by (rule) (node_readiness_timed_out_nodes) > 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "Rule {{ $labels.rule }} holds nodes past its holdTimeout, or after a failed check. Run: kubectl readiness status {{ $labels.rule }}"
            runbook_url: docs/runbook.md#nodereadinessholdtimedout
        - alert: NodeReadinessReplacementsPaused
          expr: max by (rule) (node_readiness_replacements_paused) == 1
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: "Rule {{ $labels.rule }} has given up three nodes and no new one has passed. Run: kubectl readiness status {{ $labels.rule }}"
            runbook_url: docs/runbook.md#nodereadinessreplacementspaused
        - alert: NodeReadinessNodesDeferred
          expr: max by (rule) (node_readiness_deferred_nodes) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Nodes fail rule {{ $labels.rule }} and stay in service, because its disruptionBudget has no room."
            runbook_url: docs/runbook.md#nodereadinessnodesdeferred
        - alert: NodeReadinessRuleBypassed
          expr: max by (rule) (node_readiness_bypassed) == 1
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "Rule {{ $labels.rule }} is bypassed, so nodes that fail it take pods. Run: kubectl readiness status {{ $labels.rule }}"
            runbook_url: docs/runbook.md#nodereadinessrulebypassed
        - alert: NodeReadinessUnownedTaint
          expr: max(node_readiness_unowned_taints) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "No rule holds or acts on a readiness taint, so nothing will lift it. Run: kubectl readiness status"
            runbook_url: docs/runbook.md#nodereadinessunownedtaint
        - alert: NodeReadinessWritesFailing
          expr: |
            max by (rule) (node_readiness_failed_nodes) > 0
            or sum by (rule) (rate(node_readiness_failures_total{reason=~"StatusUpdateError|FinalizerError"}[3m])) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "The controller cannot write for rule {{ $labels.rule }}. Run: kubectl describe nrr {{ $labels.rule }}"
            runbook_url: docs/runbook.md#nodereadinesswritesfailing
        - alert: NodeReadinessCannotRead
          expr: min by (resource) (node_readiness_can_read) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "A replica of node-readiness-controller cannot read {{ $labels.resource }}. Its log says why."
            runbook_url: docs/runbook.md#nodereadinesscannotread
        - alert: NodeReadinessNoLeader
          expr: absent(leader_election_master_status{name="ba65f13e.readiness.node.x-k8s.io"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "No replica of node-readiness-controller leads, so no node is held or released."
            runbook_url: docs/runbook.md#nodereadinessnoleader
