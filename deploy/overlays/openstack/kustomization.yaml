# A cloud.conf for a user or application credential with the reader role in the Nodes' project:
#   kubectl create secret generic -n diskmoor diskmoor-cloud --from-file=cloud.conf
# Set the image and the project.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - {name: diskmoor, newName: registry.example.com/diskmoor}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--provider=openstack"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--config=/etc/diskmoor/cloud.conf"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--pin-account=my-project"}
      # - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--enforce"}
      - op: add
        path: /spec/template/spec/volumes
        value: [{name: cloud, secret: {secretName: diskmoor-cloud}}]
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{name: cloud, mountPath: /etc/diskmoor, readOnly: true}]
