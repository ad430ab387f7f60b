# The names are upstream's, so that this takes the place of its policy. failurePolicy does not cover a DaemonSet that the
# mutation made invalid, so only valid keys are added. That also rules out the empty key, which would tolerate every taint.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: inject-daemonset-readiness-tolerations
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: has-not-opted-out
      expression: object.metadata.?annotations[?'readiness.k8s.io/auto-tolerate'].orValue('') != 'false'
    - name: is-not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  variables:
    - name: listed
      expression: string(params.?data[?'taint-keys'].orValue('')).split(',').map(key, key.trim())
    - name: keys
      expression: >-
        variables.listed.transformList(position, key,
          variables.listed.indexOf(key) == position && !format.qualifiedName().validate(string(key)).hasValue(), key)
    # A toleration with the operator Equal does not count, because the taint may have another value.
    - name: tolerated
      expression: >-
        object.spec.template.spec.?tolerations.orValue([])
          .filter(own, own.?operator.orValue('') == 'Exists' && own.?effect.orValue('') in ['', 'NoSchedule'])
          .map(own, own.?key.orValue(''))
    - name: missing
      expression: >-
        variables.keys.filter(key, !(key in variables.tolerated) && !('' in variables.tolerated))
          .map(key, {'key': string(key), 'operator': 'Exists', 'effect': 'NoSchedule'})
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (size(variables.missing) > 0 && !has(object.spec.template.spec.tolerations)
             ? [JSONPatch{op: 'add', path: '/spec/template/spec/tolerations', value: []}]
             : [])
          + variables.missing.map(toleration,
              JSONPatch{op: 'add', path: '/spec/template/spec/tolerations/-', value: toleration})
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: inject-daemonset-readiness-tolerations-binding
spec:
  policyName: inject-daemonset-readiness-tolerations
  paramRef:
    name: readiness-taints
    namespace: nrr-system
    parameterNotFoundAction: Allow
