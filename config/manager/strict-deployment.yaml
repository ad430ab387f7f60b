# The strict replica, which is never put on a node that is dead, cordoned or held. Its pods have the tolerant one's
# labels too, so that whatever selects the controller selects both.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nrr-controller-manager-strict
  namespace: nrr-system
spec:
  replicas: 1
  selector:
    matchLabels:
      readiness.k8s.io/placement: strict
  template:
    metadata:
      labels:
        readiness.k8s.io/placement: strict
    # All but the tolerations is as in deployment.yaml, and a test keeps it so.
    spec:
      serviceAccountName: nrr-controller-manager
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: nrrcontroller
                    control-plane: controller-manager
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nrrcontroller
              control-plane: controller-manager
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: node-readiness-controller:latest
          imagePullPolicy: IfNotPresent
          command: [/manager]
          args:
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            - --leader-elect
            - --enable-node-readiness-evaluation
          ports:
            - {name: metrics, containerPort: 8080, protocol: TCP}
            - {name: http, containerPort: 8081, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 48Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
