apiVersion: apps/v1
kind: Deployment
metadata:
  name: diskmoor-failover
  namespace: diskmoor
spec:
  replicas: 2
  # A third pod would find no Node in a cluster of two.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: diskmoor-failover}
  template:
    metadata:
      labels: {app.kubernetes.io/name: diskmoor-failover}
    spec:
      serviceAccountName: diskmoor-failover
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      affinity:
        podAntiAffinity:
          # The Node that dies may be the leader's.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: diskmoor-failover}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: diskmoor-failover}
      # The image names its own user, 65532. OpenShift assigns another, and refuses a fixed one.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: failover
          image: diskmoor:0.1.1
          # It only reports until --enforce is added.
          args: [failover, "--metrics-address=0.0.0.0:8080"]
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: diskmoor-failover
  namespace: diskmoor
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: diskmoor-failover}
