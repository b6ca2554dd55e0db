# A volume that is attached to a Node for no pod, so that it can be pulled out without harm.
apiVersion: v1
kind: PersistentVolume
metadata: {name: idle}
spec:
  capacity: {storage: 64Mi}
  accessModes: [ReadWriteOnce]
  csi: {driver: cinder.csi.openstack.org, volumeHandle: $disk}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: idle}
spec:
  attacher: cinder.csi.openstack.org
  nodeName: $node
  source: {persistentVolumeName: idle}
