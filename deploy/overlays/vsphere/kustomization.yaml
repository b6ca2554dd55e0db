# A vsphere.conf, with its password in it, for a user with the Read-only role on the root folder:
#   kubectl create secret generic -n diskmoor diskmoor-cloud --from-file=vsphere.conf
# Set the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: diskmoor, newName: registry.example.com/diskmoor}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--provider=vsphere"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--config=/etc/diskmoor/vsphere.conf"}
      # - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--enforce"}
      - op: add
        path: /spec/template/spec/volumes
        value: [{name: cloud, secret: {secretName: diskmoor-cloud}}]
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{name: cloud, mountPath: /etc/diskmoor, readOnly: true}]
