# The policy runs once for each rule. failurePolicy does not cover a Node that the mutation made invalid, so a rule
# is skipped unless all that it would add is valid. It is also skipped if the controller would find it invalid,
# because nothing would then release the node, and if the node passes it without any report. A rule with no
# requirement counts as passed. A rule with removeOnly never adds its taint, here or anywhere.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: nrr-join-gate
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: readiness.node.x-k8s.io/v1alpha1, kind: NodeReadinessRule}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: wantedLabels
      expression: params.spec.nodeSelector.?matchLabels.orValue({})
    - name: terms
      expression: params.spec.nodeSelector.?matchExpressions.orValue([])
    - name: taint
      expression: >-
        {'key': string(params.spec.taint.key), 'effect': string(params.spec.taint.effect),
         'value': string(params.spec.taint.?value.orValue(''))}
    - name: isLive
      expression: >-
        !has(params.metadata.deletionTimestamp)
        && !params.spec.?dryRun.orValue(false) && !params.spec.?suspend.orValue(false)
    - name: isValid
      expression: >-
        !format.qualifiedName().validate(string(variables.taint.key)).hasValue()
        && !format.labelValue().validate(string(variables.taint.value)).hasValue()
        && variables.taint.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute']
        && !(params.spec.?timeoutAction.orValue('') == 'Label'
             && ('readiness.k8s.io/timed-out' in variables.wantedLabels
                 || variables.terms.exists(term, term.key == 'readiness.k8s.io/timed-out')))
        && variables.terms.all(term,
             !format.qualifiedName().validate(string(term.key)).hasValue()
             && term.?values.orValue([]).all(value, !format.labelValue().validate(string(value)).hasValue())
             && term.operator in (size(term.?values.orValue([])) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist']))
    - name: selects
      expression: >-
        variables.wantedLabels.all(key, key in variables.labels && variables.labels[key] == variables.wantedLabels[key])
        && variables.terms.all(term,
             (term.key in variables.labels
              && (term.operator in ['Exists', 'DoesNotExist'] || variables.labels[term.key] in term.values))
             == (term.operator in ['In', 'Exists']))
    - name: isExempt
      expression: >-
        'readiness.k8s.io/exempt-from' in variables.annotations
        && variables.annotations['readiness.k8s.io/exempt-from'].split(',')
             .exists(name, name.trim() == '*' || name.trim() == params.metadata.name)
    - name: hasCompleted
      expression: >-
        params.spec.enforcementMode == 'bootstrap-only' && [params.metadata.uid, params.metadata.name]
          .exists(id, 'readiness.k8s.io/bootstrap-completed-' + id in variables.annotations)
    # For each condition and label of the rule, whether the node meets it before any agent has reported.
    - name: metWithoutReports
      expression: >-
        params.spec.?conditions.orValue([]).map(wanted,
          wanted.?defaultStatus.orValue('Unknown') == wanted.requiredStatus
          && object.?status.?conditions.orValue([]).all(found,
               found.type != wanted.type || found.status == wanted.requiredStatus))
        + params.spec.?labels.orValue([]).map(term,
            (term.key in variables.labels
             && (term.operator in ['Exists', 'DoesNotExist'] || variables.labels[term.key] in term.?values.orValue([])))
            == (term.operator in ['In', 'Exists']))
    - name: otherRequirements
      expression: >-
        size(params.spec.?daemonSets.orValue([])) + size(params.spec.?daemonSetSelectors.orValue([]))
        + size(params.spec.?resources.orValue([])) + size(params.spec.?csiDrivers.orValue([]))
        + size(params.spec.?pods.orValue([])) + size(params.spec.?devices.orValue([]))
        + size(params.spec.?checks.orValue([]))
    - name: passes
      expression: >-
        params.spec.?conditionPolicy.orValue('allOf') == 'anyOf'
          ? variables.metWithoutReports.exists(isMet, isMet)
            || size(variables.metWithoutReports) + variables.otherRequirements == 0
          : variables.metWithoutReports.all(isMet, isMet) && variables.otherRequirements == 0
    - name: holds
      expression: >-
        variables.isLive && variables.isValid && variables.selects && !params.spec.?removeOnly.orValue(false)
        && !variables.isExempt && !variables.hasCompleted && !variables.passes
    - name: recordKey
      expression: "'readiness.k8s.io/held-by-' + params.metadata.uid"
    # A Node that comes with annotations of ours has been restored or copied, and its machine may have served.
    - name: isNeverOpen
      expression: >-
        variables.taint.effect != 'PreferNoSchedule'
        && !variables.annotations.exists(key, ['served', 'passed', 'bootstrap-completed', 'boot', 'check']
              .exists(kind, key.startsWith('readiness.k8s.io/' + kind + '-')))
    - name: record
      expression: >-
        '{"rule":"' + params.metadata.name + '","key":"' + variables.taint.key
        + '","effect":"' + variables.taint.effect + '","began":"joining"'
        + (variables.isNeverOpen ? ',"neverOpen":true}' : '}')
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.holds ? [] :
          (!has(object.spec.taints)
             ? [JSONPatch{op: 'add', path: '/spec/taints', value: [variables.taint]}]
             : object.spec.taints.exists(t, t.key == variables.taint.key && t.effect == variables.taint.effect)
               ? []
               : [JSONPatch{op: 'add', path: '/spec/taints/-', value: variables.taint}])
          + (!has(object.metadata.annotations)
               ? [JSONPatch{op: 'add', path: '/metadata/annotations', value: {variables.recordKey: variables.record}}]
               : [JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(variables.recordKey),
                            value: variables.record}])
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: nrr-join-gate
spec:
  policyName: nrr-join-gate
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
