# Generated from src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereadinessevaluations.readiness.node.x-k8s.io
spec:
  group: readiness.node.x-k8s.io
  names:
    kind: NodeReadinessEvaluation
    plural: nodereadinessevaluations
    shortNames:
    - nre
    singular: nodereadinessevaluation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Available")].message
      name: Why
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A NodeReadinessEvaluation says which rules hold one node, and why. Only the
          controller writes it.
        properties:
          spec:
            description: Which node is described.
            properties:
              nodeName:
                description: The node's name, which is this object's name too. It cannot be changed.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: nodeName is immutable
                  rule: self == oldSelf
            required:
            - nodeName
            type: object
          status:
            description: Where the node stands with each rule.
            properties:
              conditions:
                description: >-
                  Evaluated is always True. Available says the same as state, and its message
                  says why.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              rules:
                description: >-
                  Each rule that holds the node, or that selects it and is neither in dry run nor
                  being deleted. There are at most 100, and those whose taint is on the node come
                  first.
                items:
                  properties:
                    conditionPolicy:
                      description: allOf or anyOf, as in the rule.
                      type: string
                    firstEvaluatedAt:
                      description: When this entry was first written.
                      format: date-time
                      type: string
                    lastEvaluatedAt:
                      description: When this entry last changed.
                      format: date-time
                      type: string
                    message:
                      description: What the node lacks, and what happens next.
                      type: string
                    readinessConditions:
                      description: >-
                        The result of each requirement and check. There are at most 32, and the unmet
                        ones come first.
                      items:
                        properties:
                          currentStatus:
                            description: >-
                              The node's status for it. Unknown when the condition is missing, stale or not a
                              valid status.
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          defaultStatus:
                            description: The status that is assumed while the node lacks the condition.
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          requiredStatus:
                            description: The status that meets the requirement.
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          type:
                            description: >-
                              The condition's type, or daemonset/NAMESPACE/NAME, daemonsets/NAME, pods/NAME,
                              resource/NAME, devices/DRIVER, csi/NAME, label/KEY or check/NAME.
                            type: string
                        required:
                        - currentStatus
                        - requiredStatus
                        - type
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    reason:
                      description: NodeReady, TaintPendingRemoval or ConditionsNotSatisfied.
                      type: string
                    ruleName:
                      description: The rule's name.
                      type: string
                    ruleStatus:
                      description: Satisfied if the node meets the rule now, and else Unsatisfied.
                      type: string
                    ruleUID:
                      description: The rule's UID.
                      type: string
                    taintAddedAt:
                      description: The same, but only if the controller or the join gate added the taint.
                      format: date-time
                      type: string
                    taintEffect:
                      description: The effect of the rule's taint.
                      type: string
                    taintKey:
                      description: The key of the rule's taint.
                      type: string
                    taintObservedAt:
                      description: While the taint is on the node, since when it has been.
                      format: date-time
                      type: string
                    taintRemovedAt:
                      description: While the taint is not on the node, when this entry first said that it had gone.
                      format: date-time
                      type: string
                    taintStatus:
                      description: Present if the rule's taint is on the node, and else Absent.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              state:
                description: >-
                  NotAvailable while the taint of a listed rule is on the node, and else
                  Available.
                type: string
            type: object
        required:
        - spec
        title: NodeReadinessEvaluation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
