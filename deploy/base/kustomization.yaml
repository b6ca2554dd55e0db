apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# There is no `namespace:` here, since the right to write Events must stay in `default`.
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
