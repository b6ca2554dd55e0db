apiVersion: v2
name: diskmoor
description: Frees the volumes of a Kubernetes Node once the cloud says that its machine is off
type: application
version: 0.1.1
appVersion: 0.1.1
# The out-of-service taint is on by default from 1.26. The suffix admits versions such as 1.30.2-eks.
kubeVersion: ">=1.26.0-0"
keywords: [csi, failover, statefulset, storage]
annotations:
  artifacthub.io/license: Apache-2.0
