# In a wave, the API server queues the controller's patches. If the Lease waited in the same queue, the leader could lose it.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nrr-leader-election
spec:
  priorityLevelConfiguration: {name: leader-election}
  # This is the precedence of Kubernetes's own workload-leader-election. That of service accounts in general is 9000.
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: nrr-controller-manager, namespace: nrr-system}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: ["*"]
