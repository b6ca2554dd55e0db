apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: cinder.csi.openstack.org}
spec: {attachRequired: true}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-plugin, namespace: default}
spec:
  selector:
    matchLabels: {app: node-plugin}
  template:
    metadata:
      labels: {app: node-plugin}
    spec:
      hostNetwork: true
      tolerations:
        - operator: Exists
      containers:
        - name: node-plugin
          image: lab.invalid/node-plugin:1
          args: [--driver-name=cinder.csi.openstack.org]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: devices, mountPath: /host/dev}
            - {name: sysfs, mountPath: /host/sys}
      volumes:
        - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
        - {name: devices, hostPath: {path: /dev}}
        # The Nodes share one kernel, so the lab writes each one's DMI and block devices here.
        - {name: sysfs, hostPath: {path: /var/lib/sysfs}}
