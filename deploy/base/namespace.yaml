apiVersion: v1
kind: Namespace
metadata:
  name: diskmoor
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# GKE admits pods of a critical priority class outside kube-system only under such a quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: critical-pods
  namespace: diskmoor
spec:
  hard: {pods: "10"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
