# docs/install.md explains the main ones, and examples/ has a file for each cloud.

image:
  # No image is published. The default is the name under which `cargo xtask dist`'s image imports.
  repository: diskmoor
  # The default is the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# aws, gce, azure, openstack or vsphere. If it is empty, the Nodes' providerIDs decide.
provider: ""
# Another origin for the cloud's API.
endpoint: ""
# An ID or a login outside this account, project, subscription or vCenter is an error.
# Quote an AWS account, or pass it with --set-string.
pinAccount: ""
# The same for a region or datacenter.
pinRegion: ""

credentials:
  # An IAM role's ARN, a Google service account's address, or an Azure identity's client ID.
  workloadIdentity: ""
  # A Secret or a ConfigMap in the release's namespace. All its keys appear in /etc/diskmoor.
  secretName: ""
  configMapName: ""
  # The key that holds the cloud's file. The default is credentials (AWS), key.json (GCE),
  # azure.json, cloud.conf (OpenStack) or vsphere.conf.
  key: ""
  # A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID, OS_PASSWORD or GOVC_URL.
  envSecretName: ""

# More certificate authorities to trust for the cloud's API, in PEM, from a Secret or a ConfigMap.
ca:
  secretName: ""
  configMapName: ""
  key: ca.crt

aws:
  region: ""
azure:
  # AzurePublicCloud, AzureUSGovernmentCloud or AzureChinaCloud.
  cloud: ""
  # Where applications sign in, for a cloud of any other name. Set `endpoint` too.
  authorityHost: ""
  tenantId: ""
  # Where node names are looked up. `csi` needs both, here or in azure.json.
  subscriptionId: ""
  resourceGroup: ""
openstack:
  # The entry of clouds.yaml, or the section of cloud.conf.
  cloud: ""
  region: ""
  # The Secret that cloud.conf names, as [{namespace: ..., name: ...}]. The pods may read it.
  secrets: []
vsphere:
  # The Secrets that vsphere.conf names, each as {namespace: ..., name: ...}. The pods may read them.
  secrets: []

failover:
  enabled: true
  # Act. Without this it only reports, and has no right to change a Node or a pod.
  enforce: false
  # The Nodes to look after, as for `kubectl -l`. The default is all.
  selector: ""
  # A count or a share. The default is 20%.
  maxNodesOut: ""
  deletePods: true
  standIns: true
  # The defaults are 12s and 15s.
  stallAfter: ""
  leaseDuration: ""
  # Powers off the machine of a Node that hangs: read docs/fencing.md first.
  fencing:
    # How long its Lease must stand still, such as 60s. The default is never.
    after: ""
    # How many Nodes may be fenced at once, as a count or a share. The default is 1.
    maxNodes: ""
    controlPlane: false
    # Fence a machine even if that erases its local disks.
    discardLocalData: false
    # Power the machine on again once its volumes have left.
    restart: false
  extraArgs: []
  replicas: 2
  metricsPort: 8080
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  serviceAccount:
    create: true
    name: ""
    annotations: {}

# `diskmoor csi` beside Kubernetes' external-attacher. It attaches and detaches disks whatever
# failover.enforce says. Remove the driver's own attacher first.
csi:
  enabled: false
  # The default is the name of the provider's upstream driver.
  driverName: ""
  # As `credentials` above, which apply if this is empty. These need the right to attach and detach.
  credentials: {}
  extraArgs: []
  replicas: 2
  metricsPort: 9090
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  attacher:
    image:
      repository: registry.k8s.io/sig-storage/csi-attacher
      tag: v4.12.0
      digest: ""
      pullPolicy: IfNotPresent
    timeout: 60s
    extraArgs: []
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {memory: 512Mi}

# text or json.
logFormat: text

monitoring:
  # Where the pods serve metrics and probes. Use "[::]" if pods have only IPv6 addresses.
  listenHost: 0.0.0.0
  # These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar. One dashboard serves every release.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

rbac:
  create: true
# OpenShift assigns each pod's user. The default is whether the cluster has security.openshift.io/v1.
# openshift: true

# The start of every object's name. The default comes from the release's name.
fullnameOverride: ""

# The rest applies to the pods of both `failover` and `csi`.

# Whether replicas must be on different Nodes: required, preferred or none.
antiAffinity: required
nodeAffinity: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
priorityClassName: system-cluster-critical
hostNetwork: false
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
