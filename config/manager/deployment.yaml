# The tolerant replica, which runs even when every node is held. strict-deployment.yaml has the other.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nrr-controller-manager
  namespace: nrr-system
spec:
  replicas: 1
  template:
    spec:
      serviceAccountName: nrr-controller-manager
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      # It must run on the nodes that it holds. The first toleration that matches a taint decides about eviction, so
      # the order is what makes it leave a dead node.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
        - {operator: Exists}
      # Its predecessor stays Terminating on a dead node, and this keeps it from going back there.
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
          # A placeholder: `make deploy IMG=...` puts your image here.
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
          # From docs/reference/performance.md. There is no CPU limit, because throttling would only prolong a wave.
          resources:
            requests: {cpu: 50m, memory: 48Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
