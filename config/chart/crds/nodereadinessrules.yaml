# Generated from src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereadinessrules.readiness.node.x-k8s.io
spec:
  group: readiness.node.x-k8s.io
  names:
    kind: NodeReadinessRule
    plural: nodereadinessrules
    shortNames:
    - nrr
    singular: nodereadinessrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.enforcementMode
      name: Mode
      type: string
    - jsonPath: .spec.taint.key
      name: Taint
      type: string
    - jsonPath: .spec.taint.effect
      name: Effect
      type: string
    - jsonPath: .spec.dryRun
      name: DryRun
      type: boolean
    - jsonPath: .status.summary.held
      name: Held
      type: integer
    - jsonPath: .status.summary.released
      name: Released
      type: integer
    - jsonPath: .status.summary.timedOut
      name: TimedOut
      type: integer
    - jsonPath: .status.summary.failed
      name: WriteErrors
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary.passing
      name: Passing
      type: integer
    - jsonPath: .status.summary.deferred
      name: Deferred
      type: integer
    - jsonPath: .spec.suspend
      name: Suspended
      priority: 1
      type: boolean
    - jsonPath: .spec.bypassUntil
      name: BypassUntil
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A NodeReadinessRule keeps a taint on each node that it selects until the node
          meets its requirements.
        properties:
          spec:
            description: >-
              Which nodes to gate, what they must show, and the taint that holds them until
              they do.
            properties:
              bypassUntil:
                description: "Fail open until this time, such as 2026-01-02T15:04:05Z: release every node, and lift the taint from nodes that arrive with it. This overrides suspend and dryRun. `kubectl readiness bypass` sets it."
                format: date-time
                type: string
                x-kubernetes-validations:
                - message: must be a time such as 2026-01-02T15:04:05Z, before the year 9999
                  rule: self < timestamp('9999-01-01T00:00:00Z')
              checks:
                description: >-
                  Pods that must succeed on each new node, one after another, once it meets the
                  other requirements; up to 8. A node in service is tested only if the annotation
                  readiness.k8s.io/recheck gets a new value.
                items:
                  properties:
                    attempts:
                      description: >-
                        How many pods must fail before the node has failed, from 1 to 10; 2 when
                        omitted.
                      maximum: 10.0
                      minimum: 1.0
                      type: integer
                    name:
                      description: >-
                        What to call this check. It shows as check/NAME, and the names of its pods
                        begin with it.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: >-
                        The namespace of the PodTemplate and of the pods. The controller needs a Role
                        there.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    parallelism:
                      description: On how many nodes the check may run at once, from 1 to 5000; 100 when omitted.
                      maximum: 5000.0
                      minimum: 1.0
                      type: integer
                    podTemplate:
                      description: The name of the PodTemplate from which the pods are made.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    timeout:
                      description: >-
                        An attempt fails if its pod has not ended this long after it started; 10m when
                        omitted. That includes the time to pull its images.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration above zero, such as 30s, 5m or 1h30m
                        rule: >-
                          self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') &&
                          duration(self) > duration('0s')
                  required:
                  - name
                  - namespace
                  - podTemplate
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              conditionPolicy:
                description: >-
                  Whether a node must meet every requirement in the lists (allOf, when omitted)
                  or just one (anyOf).
                enum:
                - allOf
                - anyOf
                type: string
              conditions:
                description: >-
                  Node conditions that must have a given status, 1 to 32. May be left out when
                  the rule has another requirement.
                items:
                  properties:
                    defaultStatus:
                      description: The status to assume while the node lacks the condition; Unknown when omitted.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    requiredStatus:
                      description: "The status that meets the requirement. Quote it in YAML: \"True\"."
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The type of the node condition, such as example.com/NetworkReady.
                      maxLength: 316
                      minLength: 1
                      type: string
                  required:
                  - requiredStatus
                  - type
                  type: object
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              csiDrivers:
                description: CSI drivers that must have registered on the node, up to 16.
                items:
                  properties:
                    name:
                      description: The driver's name, such as ebs.csi.aws.com.
                      maxLength: 63
                      pattern: >-
                        ^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?([.][A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              daemonSetSelectors:
                description: >-
                  Groups of DaemonSets, up to 16. Each DaemonSet of a group that is meant for the
                  node must have a Ready pod there.
                items:
                  properties:
                    except:
                      description: DaemonSets to leave out, up to 64.
                      items:
                        properties:
                          name:
                            description: The DaemonSet's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          namespace:
                            description: The DaemonSet's namespace.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                      - namespace
                      - name
                      x-kubernetes-list-type: map
                    minimum:
                      description: How many of them must be meant for the node, from 0 to 100; 1 when omitted.
                      maximum: 100.0
                      minimum: 0.0
                      type: integer
                    name:
                      description: What to call this requirement. It shows as daemonsets/NAME.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: >-
                        The namespace of the DaemonSets. When omitted, all namespaces count, and a
                        DaemonSet that does not tolerate the rule's taint is skipped.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    selector:
                      description: >-
                        The labels of the DaemonSets themselves, not of their pods. An empty or omitted
                        selector takes them all.
                      properties:
                        matchExpressions:
                          description: Expressions that must all hold for the labels.
                          items:
                            properties:
                              key:
                                description: The label's key.
                                maxLength: 317
                                type: string
                                x-kubernetes-validations:
                                - message: a label key must be a qualified name, such as example.com/pool
                                  rule: >-
                                    self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                              operator:
                                description: In and NotIn need values. Exists and DoesNotExist take none.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The label values for In and NotIn.
                                items:
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: operators In and NotIn need values
                              rule: "!(self.operator in ['In', 'NotIn']) || (has(self.values) && size(self.values) > 0)"
                            - message: operators Exists and DoesNotExist take no values
                              rule: "!(self.operator in ['Exists', 'DoesNotExist']) || !(has(self.values) && size(self.values) > 0)"
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          description: Labels that must be there, with exactly these values.
                          maxProperties: 256
                          type: object
                          x-kubernetes-validations:
                          - message: a label key must be a qualified name, such as example.com/pool
                            rule: >-
                              self.all(key,
                              key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                              key.indexOf('/') <= 253)
                      type: object
                      x-kubernetes-map-type: atomic
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              daemonSets:
                description: >-
                  DaemonSets that must each have a Ready pod on the node, up to 16. Their pods
                  must tolerate the taint.
                items:
                  properties:
                    name:
                      description: The DaemonSet's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: The DaemonSet's namespace.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    whereScheduled:
                      description: >-
                        Also let a node pass that the DaemonSet is not meant for, by its nodeSelector,
                        its required node affinity, or a lasting taint that it does not tolerate.
                      type: boolean
                  required:
                  - name
                  - namespace
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - namespace
                - name
                x-kubernetes-list-type: map
              devices:
                description: >-
                  Devices that a DRA driver must have published for the node, for up to 16
                  drivers. This needs Kubernetes 1.34.
                items:
                  properties:
                    atLeast:
                      description: >-
                        How many devices the driver's ResourceSlices for the node must have; 1 when
                        omitted.
                      maximum: 2147483647.0
                      minimum: 1.0
                      type: integer
                    attributes:
                      additionalProperties:
                        type: string
                      description: >-
                        Count only the devices that have all these attributes, up to 32, with exactly
                        these values. Write a number or a boolean as text, such as "80" or "true".
                      maxProperties: 32
                      type: object
                    driver:
                      description: The name of the DRA driver, such as gpu.nvidia.com.
                      maxLength: 63
                      pattern: >-
                        ^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?([.][A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?)*$
                      type: string
                  required:
                  - driver
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - driver
                x-kubernetes-list-type: map
              disruptionBudget:
                description: "The most nodes to take out of service at once: a count, or a percentage of the matched nodes (rounded up) such as 10%. 100% means no limit. When omitted it is half of them but at least 10, or with NoExecute a tenth but at least 1. Joining nodes and adopted taints are held whatever it is, and do not count. It never delays a release."
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an unquoted count such as 5, or a percentage from 0% to 100%
                  rule: "type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^(100|[1-9]?[0-9])%$')"
              disruptionBudgetPer:
                description: >-
                  A label key, such as topology.kubernetes.io/zone. disruptionBudget then applies
                  to each group of nodes with one value of it, and a percentage is of the group.
                  Nodes without the label are one group.
                maxLength: 317
                type: string
                x-kubernetes-validations:
                - message: a label key must be a qualified name, such as example.com/pool
                  rule: >-
                    self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
              dryRun:
                description: >-
                  Change no node, and preview the rule in status.dryRunResults. Nodes that are
                  already held stay held.
                type: boolean
              enforcementMode:
                description: >-
                  continuous taints a node whenever it fails the requirements. bootstrap-only
                  holds it until it first meets them, and never taints it again. Cannot be edited.
                enum:
                - continuous
                - bootstrap-only
                type: string
                x-kubernetes-validations:
                - message: enforcementMode is immutable
                  rule: self == oldSelf
              holdAfter:
                description: >-
                  Taint a node that is in service, or has passed, only after it has failed this
                  long without a break. When omitted it is 0s for a rule with only conditions and
                  labels. For any other it is 30s, or 90s if it has devices, or 5m with NoExecute.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, 5m or 1h30m
                  rule: >-
                    self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') &&
                    duration(self) >= duration('0s')
              holdTimeout:
                description: >-
                  Take timeoutAction on a node that has been held this long, such as 20m. A
                  reboot under rejoinOn starts the time anew. It stands still while another rule's taint
                  keeps a required DaemonSet off the node.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 30s, 5m or 1h30m
                  rule: >-
                    self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') &&
                    duration(self) > duration('0s')
              joinWindow:
                description: >-
                  How long after its creation a node counts as joining, such as 5m; 2m when
                  omitted. A joining node is held whatever disruptionBudget says, and at once unless it
                  has already passed. After that it is in service.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, 5m or 1h30m
                  rule: >-
                    self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') &&
                    duration(self) >= duration('0s')
              labels:
                description: Expressions that the node's labels must satisfy, up to 16.
                items:
                  properties:
                    key:
                      description: The label's key.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: a label key must be a qualified name, such as example.com/pool
                        rule: >-
                          self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                    operator:
                      description: In and NotIn need values. Exists and DoesNotExist take none.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      type: string
                    values:
                      description: The label values for In and NotIn.
                      items:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - key
                  - operator
                  type: object
                  x-kubernetes-validations:
                  - message: operators In and NotIn need values
                    rule: "!(self.operator in ['In', 'NotIn']) || (has(self.values) && size(self.values) > 0)"
                  - message: operators Exists and DoesNotExist take no values
                    rule: "!(self.operator in ['Exists', 'DoesNotExist']) || !(has(self.values) && size(self.values) > 0)"
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              maxConditionAge:
                description: >-
                  A condition with no heartbeat and no change for this long meets no requirement.
                  Set it above twice the reporter's heartbeat period, such as 15m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 30s, 5m or 1h30m
                  rule: >-
                    self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') &&
                    duration(self) > duration('0s')
              nodeSelector:
                description: >-
                  The nodes to gate, by label. It must not be empty. A held node that stops
                  matching is released.
                properties:
                  matchExpressions:
                    description: Expressions that must all hold for the labels.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: a label key must be a qualified name, such as example.com/pool
                            rule: >-
                              self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                        operator:
                          description: In and NotIn need values. Exists and DoesNotExist take none.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The label values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: operators In and NotIn need values
                        rule: "!(self.operator in ['In', 'NotIn']) || (has(self.values) && size(self.values) > 0)"
                      - message: operators Exists and DoesNotExist take no values
                        rule: "!(self.operator in ['Exists', 'DoesNotExist']) || !(has(self.values) && size(self.values) > 0)"
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must be there, with exactly these values.
                    maxProperties: 256
                    type: object
                    x-kubernetes-validations:
                    - message: a label key must be a qualified name, such as example.com/pool
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                        key.indexOf('/') <= 253)
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: >-
                    nodeSelector must not be empty; to gate every node, select on a label that all
                    have, such as kubernetes.io/hostname with operator Exists
                  optionalOldSelf: true
                  rule: >-
                    ((has(self.matchLabels) && size(self.matchLabels) > 0) ||
                    (has(self.matchExpressions) && size(self.matchExpressions) > 0)) || (oldSelf.hasValue() && self ==
                    oldSelf.value())
                - message: >-
                    nodeSelector must not use the label readiness.k8s.io/timed-out, which rules set
                    and remove themselves; select on another label
                  optionalOldSelf: true
                  rule: >-
                    (!(has(self.matchLabels) && 'readiness.k8s.io/timed-out' in self.matchLabels)
                    && !(has(self.matchExpressions) && self.matchExpressions.exists(term, term.key ==
                    'readiness.k8s.io/timed-out'))) || (oldSelf.hasValue() && self == oldSelf.value())
              pods:
                description: >-
                  Pods that must be on the node, whoever owns them, up to 16. They must tolerate
                  the taint, unless they are static.
                items:
                  properties:
                    name:
                      description: What to call this requirement. It shows as pods/NAME.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: >-
                        The namespace of the pods. Anyone who can make a pod there can meet the
                        requirement.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    selector:
                      description: The labels of the pods. It must not be empty.
                      properties:
                        matchExpressions:
                          description: Expressions that must all hold for the labels.
                          items:
                            properties:
                              key:
                                description: The label's key.
                                maxLength: 317
                                type: string
                                x-kubernetes-validations:
                                - message: a label key must be a qualified name, such as example.com/pool
                                  rule: >-
                                    self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                              operator:
                                description: In and NotIn need values. Exists and DoesNotExist take none.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The label values for In and NotIn.
                                items:
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: operators In and NotIn need values
                              rule: "!(self.operator in ['In', 'NotIn']) || (has(self.values) && size(self.values) > 0)"
                            - message: operators Exists and DoesNotExist take no values
                              rule: "!(self.operator in ['Exists', 'DoesNotExist']) || !(has(self.values) && size(self.values) > 0)"
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          description: Labels that must be there, with exactly these values.
                          maxProperties: 256
                          type: object
                          x-kubernetes-validations:
                          - message: a label key must be a qualified name, such as example.com/pool
                            rule: >-
                              self.all(key,
                              key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                              key.indexOf('/') <= 253)
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-validations:
                      - message: the selector must not be empty, or any pod in the namespace would open the gate
                        rule: >-
                          (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                          (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                    state:
                      description: >-
                        Whether one of them on the node must be Ready (when omitted), or must have
                        Succeeded.
                      enum:
                      - Ready
                      - Succeeded
                      type: string
                  required:
                  - name
                  - namespace
                  - selector
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              rejoinOn:
                description: >-
                  What makes a node join again, in either mode. After a Reboot it is held as a
                  joining node is, and nothing that was reported before the boot counts. It is
                  refused where csiDrivers alone could pass a node.
                items:
                  enum:
                  - Reboot
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: set
              releaseAfter:
                description: >-
                  Release a held node only after it has passed this long without a break, such as
                  30s.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, 5m or 1h30m
                  rule: >-
                    self.matches('^(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') &&
                    duration(self) >= duration('0s')
              removeOnly:
                description: >-
                  Adopt and lift a taint that something else puts on nodes, and never add it.
                  Deleting the rule leaves the taint. Cannot be edited.
                type: boolean
              resources:
                description: Resources that the node must have allocatable, up to 16.
                items:
                  properties:
                    allHealthy:
                      description: >-
                        Also require that allocatable equals the node's own capacity, so that no device
                        is unhealthy. It is only for extended resources, such as nvidia.com/gpu.
                      type: boolean
                    atLeast:
                      description: "The least that must be allocatable: a whole number, or a quantity such as 500m or 2Gi; 1 when omitted."
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    name:
                      description: The resource's name, such as nvidia.com/gpu.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: a resource name must be a qualified name, such as nvidia.com/gpu
                        rule: >-
                          self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.indexOf('/') <= 253
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .allHealthy
                    message: >-
                      allHealthy is only for extended resources, such as nvidia.com/gpu. A node
                      reserves a part of its cpu, memory and the like, so it might never pass
                    rule: "!self.?allHealthy.orValue(false) || (self.name.contains('/') && !self.name.matches('(^|[.])(kubernetes[.]io)/'))"
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                description: "Freeze the rule: it neither taints nor releases, except to release an exempt node or when it is deleted."
                type: boolean
              taint:
                description: The taint that holds a node. Cannot be edited.
                properties:
                  effect:
                    description: >-
                      NoSchedule keeps new pods off the node, PreferNoSchedule discourages them, and
                      NoExecute also evicts running pods.
                    enum:
                    - NoSchedule
                    - PreferNoSchedule
                    - NoExecute
                    type: string
                    x-kubernetes-validations:
                    - message: taint effect is immutable
                      rule: self == oldSelf
                  key:
                    description: >-
                      A qualified name under readiness.k8s.io/,
                      startup-taint.cluster-autoscaler.kubernetes.io/, status-taint.cluster-autoscaler.kubernetes.io/ or
                      ignore-taint.cluster-autoscaler.kubernetes.io/. With removeOnly, it can also be a key that is in the
                      controller's --extra-taint-keys.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: taint key must have exactly one '/' separator
                      rule: self.matches('^[^/]*(/[^/]*)?$')
                    - message: taint key name must be 1-63 characters
                      rule: self.matches('(^|/)[^/]{1,63}$')
                    - message: >-
                        taint key name must consist of alphanumeric characters, '-', '_' or '.', and
                        must start and end with an alphanumeric character
                      rule: self.matches('(^|/)([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                    - message: taint key is immutable
                      rule: self == oldSelf
                  timeAdded:
                    description: Accepted and ignored.
                    format: date-time
                    type: string
                  value:
                    description: The value to give the taint. A taint that is already on a node keeps its own.
                    type: string
                    x-kubernetes-validations:
                    - message: "taint value must be a label value: at most 63 characters, alphanumeric at both ends, with '-', '_' or '.' inside"
                      rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                required:
                - effect
                - key
                type: object
                x-kubernetes-validations:
                - fieldPath: .value
                  message: taint value is immutable
                  rule: "[self.?value.orValue('')] == [oldSelf.?value.orValue('')]"
              timeoutAction:
                description: >-
                  What follows holdTimeout or a failed check. Warn (when omitted) gives a
                  HoldTimedOut Warning. Release, for bootstrap-only rules, also releases the node for
                  good. The others warn and keep the hold. Label labels the node
                  readiness.k8s.io/timed-out=true, and Condition sets its condition ReadinessTimedOut. Replace deletes a
                  Node of Karpenter's that has never been in service, which destroys the machine.
                  Those two act only for the node's own fault, and pause after three nodes with no
                  new one passing.
                enum:
                - Warn
                - Release
                - Label
                - Condition
                - Replace
                type: string
            required:
            - enforcementMode
            - nodeSelector
            - taint
            type: object
            x-kubernetes-validations:
            - fieldPath: .conditions
              message: >-
                a rule needs at least one entry in conditions, daemonSets, daemonSetSelectors,
                pods, resources, devices, csiDrivers, labels or checks
              optionalOldSelf: true
              rule: >-
                ((has(self.conditions) && size(self.conditions) > 0) || (has(self.daemonSets)
                && size(self.daemonSets) > 0) || (has(self.daemonSetSelectors) &&
                size(self.daemonSetSelectors) > 0) || (has(self.pods) && size(self.pods) > 0) ||
                (has(self.resources) && size(self.resources) > 0) || (has(self.devices) && size(self.devices) >
                0) || (has(self.csiDrivers) && size(self.csiDrivers) > 0) || (has(self.labels) &&
                size(self.labels) > 0) || (has(self.checks) && size(self.checks) > 0)) ||
                (oldSelf.hasValue() && [self.?conditions] == [oldSelf.value().?conditions] &&
                [self.?daemonSets] == [oldSelf.value().?daemonSets] && [self.?daemonSetSelectors] ==
                [oldSelf.value().?daemonSetSelectors] && [self.?pods] == [oldSelf.value().?pods] &&
                [self.?resources] == [oldSelf.value().?resources] && [self.?devices] ==
                [oldSelf.value().?devices] && [self.?csiDrivers] == [oldSelf.value().?csiDrivers] &&
                [self.?labels] == [oldSelf.value().?labels] && [self.?checks] ==
                [oldSelf.value().?checks])
            - fieldPath: .taint.key
              message: >-
                taint key must start with 'readiness.k8s.io/' or
                'startup-taint.cluster-autoscaler.kubernetes.io/' or 'ignore-taint.cluster-autoscaler.kubernetes.io/' or
                'status-taint.cluster-autoscaler.kubernetes.io/', unless the rule has removeOnly
              optionalOldSelf: true
              rule: >-
                (self.?removeOnly.orValue(false) ||
                self.taint.key.startsWith('readiness.k8s.io/') ||
                self.taint.key.startsWith('startup-taint.cluster-autoscaler.kubernetes.io/') || self.taint.key.startsWith('ignore-taint.cluster-autoscaler.kubernetes.io/')
                || self.taint.key.startsWith('status-taint.cluster-autoscaler.kubernetes.io/'))
                || (oldSelf.hasValue() && [self.?taint.key] == [oldSelf.value().?taint.key])
            - fieldPath: .taint.key
              message: >-
                taint key must not be under kubernetes.io, karpenter.sh, cluster.x-k8s.io or a
                subdomain, because lifting such a taint could undo a cordon or a drain
              optionalOldSelf: true
              rule: >-
                (!self.?removeOnly.orValue(false) ||
                self.taint.key.startsWith('readiness.k8s.io/') ||
                self.taint.key.startsWith('startup-taint.cluster-autoscaler.kubernetes.io/') ||
                self.taint.key.startsWith('ignore-taint.cluster-autoscaler.kubernetes.io/') || self.taint.key.startsWith('status-taint.cluster-autoscaler.kubernetes.io/')
                ||
                !self.taint.key.matches('(^|[.])(kubernetes[.]io|karpenter[.]sh|cluster[.]x-k8s[.]io)/')) || (oldSelf.hasValue() && [self.?taint.key] ==
                [oldSelf.value().?taint.key])
            - fieldPath: .taint.key
              message: taint key must be a qualified name, such as example.com/agent-not-ready
              optionalOldSelf: true
              rule: >-
                (!self.?removeOnly.orValue(false) ||
                (self.taint.key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && self.taint.key.indexOf('/') <= 253)) || (oldSelf.hasValue() && [self.?taint.key] == [oldSelf.value().?taint.key])
            - fieldPath: .removeOnly
              message: removeOnly is immutable
              rule: self.?removeOnly.orValue(false) == oldSelf.?removeOnly.orValue(false)
            - fieldPath: .conditionPolicy
              message: conditionPolicy anyOf is not supported with bootstrap-only
              optionalOldSelf: true
              rule: >-
                (!(self.enforcementMode == 'bootstrap-only' && has(self.conditionPolicy) &&
                self.conditionPolicy == 'anyOf')) || (oldSelf.hasValue() && [self.?conditionPolicy]
                == [oldSelf.value().?conditionPolicy])
            - fieldPath: .conditions
              message: defaultStatus is not supported with bootstrap-only
              optionalOldSelf: true
              rule: >-
                (!(self.enforcementMode == 'bootstrap-only' && has(self.conditions) &&
                self.conditions.exists(c, has(c.defaultStatus)))) || (oldSelf.hasValue() &&
                [self.?conditions] == [oldSelf.value().?conditions])
            - fieldPath: .conditions
              message: "with anyOf, a defaultStatus must not equal its requiredStatus: the gate would always be open"
              optionalOldSelf: true
              rule: >-
                (!(has(self.conditionPolicy) && self.conditionPolicy == 'anyOf' &&
                has(self.conditions) && self.conditions.exists(c, has(c.defaultStatus) && c.defaultStatus ==
                c.requiredStatus))) || (oldSelf.hasValue() && [self.?conditions] ==
                [oldSelf.value().?conditions] && [self.?conditionPolicy] == [oldSelf.value().?conditionPolicy])
            - fieldPath: .timeoutAction
              message: timeoutAction Release needs enforcementMode bootstrap-only
              optionalOldSelf: true
              rule: >-
                (self.enforcementMode == 'bootstrap-only' || !has(self.timeoutAction) ||
                self.timeoutAction != 'Release') || (oldSelf.hasValue() && [self.?timeoutAction] ==
                [oldSelf.value().?timeoutAction])
            - fieldPath: .rejoinOn
              message: >-
                with rejoinOn, csiDrivers alone must not pass a node, because a driver stays
                listed after a reboot even if it is dead. Add the driver's DaemonSet to daemonSets,
                and use conditionPolicy allOf
              optionalOldSelf: true
              rule: >-
                (!(has(self.rejoinOn) && size(self.rejoinOn) > 0 && (has(self.csiDrivers) &&
                size(self.csiDrivers) > 0) && (has(self.conditionPolicy) && self.conditionPolicy ==
                'anyOf' || !((has(self.conditions) && size(self.conditions) > 0) ||
                (has(self.daemonSets) && size(self.daemonSets) > 0) || (has(self.daemonSetSelectors) &&
                size(self.daemonSetSelectors) > 0) || (has(self.pods) && size(self.pods) > 0) ||
                (has(self.resources) && size(self.resources) > 0) || (has(self.devices) &&
                size(self.devices) > 0) || (has(self.labels) && size(self.labels) > 0) || (has(self.checks)
                && size(self.checks) > 0))))) || (oldSelf.hasValue() && [self.?rejoinOn] ==
                [oldSelf.value().?rejoinOn] && [self.?conditionPolicy] ==
                [oldSelf.value().?conditionPolicy] && [self.?conditions] == [oldSelf.value().?conditions] &&
                [self.?daemonSets] == [oldSelf.value().?daemonSets] && [self.?daemonSetSelectors] ==
                [oldSelf.value().?daemonSetSelectors] && [self.?pods] == [oldSelf.value().?pods] &&
                [self.?resources] == [oldSelf.value().?resources] && [self.?devices] ==
                [oldSelf.value().?devices] && [self.?csiDrivers] == [oldSelf.value().?csiDrivers] && [self.?labels]
                == [oldSelf.value().?labels] && [self.?checks] == [oldSelf.value().?checks])
            - fieldPath: .labels
              message: >-
                with timeoutAction Label, labels must not use readiness.k8s.io/timed-out, which
                this rule sets itself
              optionalOldSelf: true
              rule: >-
                (!(has(self.timeoutAction) && self.timeoutAction == 'Label' &&
                (has(self.labels) && size(self.labels) > 0) && self.labels.exists(term, term.key ==
                'readiness.k8s.io/timed-out'))) || (oldSelf.hasValue() && [self.?labels] ==
                [oldSelf.value().?labels] && [self.?timeoutAction] == [oldSelf.value().?timeoutAction])
            - fieldPath: .conditions
              message: >-
                a rule must not require the condition ReadinessTimedOut, which rules set and
                remove themselves
              optionalOldSelf: true
              rule: >-
                (!has(self.conditions) || self.conditions.all(c, c.type !=
                'ReadinessTimedOut')) || (oldSelf.hasValue() && [self.?conditions] == [oldSelf.value().?conditions])
            - fieldPath: .checks
              message: >-
                checks cannot be used with conditionPolicy anyOf, because a check starts only
                once all else is met
              optionalOldSelf: true
              rule: >-
                (!((has(self.checks) && size(self.checks) > 0) && has(self.conditionPolicy) &&
                self.conditionPolicy == 'anyOf')) || (oldSelf.hasValue() && [self.?checks] ==
                [oldSelf.value().?checks] && [self.?conditionPolicy] ==
                [oldSelf.value().?conditionPolicy])
            - fieldPath: .checks
              message: >-
                checks cannot be used with timeoutAction Release, which would put a node that
                failed into service
              optionalOldSelf: true
              rule: >-
                (!((has(self.checks) && size(self.checks) > 0) &&
                self.?timeoutAction.orValue('') == 'Release')) || (oldSelf.hasValue() && [self.?checks] ==
                [oldSelf.value().?checks] && [self.?timeoutAction] == [oldSelf.value().?timeoutAction])
          status:
            default:
              observedGeneration: 0
            description: A report on the present state of the cluster, written by the controller.
            properties:
              appliedNodes:
                description: >-
                  The nodes in nodeEvaluations that the rule selects and whose last evaluation
                  succeeded.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: >-
                  Ready says whether the rule is working. NodesReleased says whether it holds no
                  node, and else what they lack.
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
              dryRunResults:
                description: What the rule would do if it were not in dry run.
                properties:
                  affectedNodes:
                    description: Nodes that the selector matches.
                    minimum: 0.0
                    type: integer
                  riskyOperations:
                    description: Matched nodes that lack a required condition.
                    minimum: 0.0
                    type: integer
                  summary:
                    description: The same in a sentence.
                    type: string
                  taintsToAdd:
                    description: Nodes that would get the taint, within disruptionBudget.
                    minimum: 0.0
                    type: integer
                  taintsToRemove:
                    description: Nodes that would lose the taint.
                    minimum: 0.0
                    type: integer
                type: object
              failedNodes:
                description: Nodes that could not be written. The controller keeps trying.
                items:
                  properties:
                    lastEvaluationTime:
                      description: When the node first failed in this way.
                      format: date-time
                      type: string
                    message:
                      description: The API server's words.
                      maxLength: 10240
                      type: string
                    nodeName:
                      description: The node's name.
                      type: string
                    reason:
                      description: AddTaintError, RemoveTaintError or EvaluationError.
                      type: string
                  required:
                  - lastEvaluationTime
                  - nodeName
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              history:
                description: >-
                  The last 50 failed checks, replacements and conditions, newest first. This is
                  stored state too.
                items:
                  properties:
                    instanceType:
                      description: The node's label node.kubernetes.io/instance-type.
                      type: string
                    message:
                      description: What was wrong with the node.
                      type: string
                    node:
                      description: The node's name.
                      type: string
                    outcome:
                      description: CheckFailed, Replaced or ConditionSet.
                      enum:
                      - CheckFailed
                      - ConditionSet
                      - Replaced
                      type: string
                    providerID:
                      description: The node's spec.providerID, by which its cloud or its vendor knows the machine.
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                  required:
                  - node
                  - outcome
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              nodeEvaluations:
                description: >-
                  What each node shows. Past the controller's --status-node-limit, only failed
                  and held nodes are listed.
                items:
                  properties:
                    conditionResults:
                      description: >-
                        One result for each requirement. Past the node limit, only the unmet ones are
                        listed.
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
                    lastEvaluationTime:
                      description: When this entry last changed.
                      format: date-time
                      type: string
                    nodeName:
                      description: The node's name.
                      type: string
                    taintStatus:
                      description: Whether the rule's taint is on the node.
                      enum:
                      - Present
                      - Absent
                      type: string
                  required:
                  - lastEvaluationTime
                  - nodeName
                  - taintStatus
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                default: 0
                description: >-
                  The generation of the rule that this status describes. It is 0 until a
                  controller has seen the rule.
                format: int64
                type: integer
              replacements:
                description: >-
                  The nodes that timeoutAction Condition or Replace has given up since a new node
                  last passed. This is stored state, and the controller reads it back. Set it to
                  null to end a pause.
                properties:
                  count:
                    description: How many there have been. From three on, there is one an hour.
                    minimum: 0.0
                    type: integer
                  kinds:
                    description: >-
                      The same count for each kind of node, of which only a node of that kind ends
                      it. There are at most 100.
                    items:
                      properties:
                        arch:
                          description: The label kubernetes.io/arch.
                          type: string
                        count:
                          description: How many there have been. From three on, there is one an hour.
                          minimum: 0.0
                          type: integer
                        instanceType:
                          description: The label node.kubernetes.io/instance-type.
                          type: string
                        lastNode:
                          description: The name of the last Node.
                          type: string
                        lastNodeUID:
                          description: The UID of the last Node, so that a second try at it is not counted.
                          type: string
                        lastTime:
                          description: When the last one was counted, which is just before the action was taken.
                          format: date-time
                          type: string
                        newAfter:
                          description: The count ends once a node passes that was created after this time.
                          format: date-time
                          type: string
                        nodePool:
                          description: The label karpenter.sh/nodepool.
                          type: string
                      required:
                      - count
                      - lastNode
                      - lastNodeUID
                      - lastTime
                      - newAfter
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  lastNode:
                    description: The name of the last Node.
                    type: string
                  lastNodeUID:
                    description: The UID of the last Node, so that a second try at it is not counted.
                    type: string
                  lastTime:
                    description: When the last one was counted, which is just before the action was taken.
                    format: date-time
                    type: string
                  newAfter:
                    description: The count ends once a node passes that was created after this time.
                    format: date-time
                    type: string
                required:
                - count
                - lastNode
                - lastNodeUID
                - lastTime
                - newAfter
                type: object
              summary:
                description: Exact counts of nodes, however few the lists name.
                properties:
                  deferred:
                    description: >-
                      Failing nodes that wait for room in disruptionBudget, or that owe a check under
                      a NoExecute taint.
                    minimum: 0.0
                    type: integer
                  exempt:
                    description: Matched nodes with an exemption from this rule.
                    minimum: 0.0
                    type: integer
                  failed:
                    description: Nodes whose last write failed.
                    minimum: 0.0
                    type: integer
                  held:
                    description: Nodes on which this rule keeps its taint.
                    minimum: 0.0
                    type: integer
                  matched:
                    description: Nodes that the selector matches.
                    minimum: 0.0
                    type: integer
                  omitted:
                    description: Nodes left out of nodeEvaluations.
                    minimum: 0.0
                    type: integer
                  passing:
                    description: Matched nodes that meet the requirements now, whether or not they are held.
                    minimum: 0.0
                    type: integer
                  released:
                    description: Matched nodes that this rule does not hold.
                    minimum: 0.0
                    type: integer
                  timedOut:
                    description: >-
                      Held nodes that have failed a check, or have been held for longer than
                      holdTimeout.
                    minimum: 0.0
                    type: integer
                  untested:
                    description: >-
                      Matched nodes that have no result for one of the checks, because they were in
                      service before it applied to them.
                    minimum: 0.0
                    type: integer
                type: object
            type: object
        required:
        - spec
        title: NodeReadinessRule
        type: object
    selectableFields:
    - jsonPath: .spec.enforcementMode
    - jsonPath: .spec.taint.key
    - jsonPath: .spec.dryRun
    served: true
    storage: true
    subresources:
      status: {}
