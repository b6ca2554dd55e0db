{{- /* Refuses values that contradict each other. The schema covers each value by itself. */}}
{{- $provider := .Values.provider }}
{{- if not (or .Values.failover.enabled .Values.csi.enabled) }}
{{- fail "there is nothing to install: set failover.enabled or csi.enabled" }}
{{- end }}
{{- if and .Values.csi.enabled (not $provider) }}
{{- fail "csi.enabled needs provider" }}
{{- end }}
{{- with .Values.failover.fencing }}
{{- if and (not .after) (values . | compact) }}
{{- fail "the other values under failover.fencing need failover.fencing.after" }}
{{- end }}
{{- end }}
{{- if and .Values.ca.secretName .Values.ca.configMapName }}
{{- fail "set only one of ca.secretName and ca.configMapName" }}
{{- end }}
{{- if and .Values.pinRegion .Values.aws.region (ne .Values.pinRegion .Values.aws.region) }}
{{- fail "aws.region differs from pinRegion" }}
{{- end }}
{{- if and .Values.hostNetwork .Values.failover.enabled .Values.csi.enabled (eq (int .Values.failover.metricsPort) (int .Values.csi.metricsPort)) }}
{{- fail "with hostNetwork, failover.metricsPort and csi.metricsPort must differ" }}
{{- end }}

{{- range $cloud := list "aws" "azure" "openstack" "vsphere" }}
{{- if and $provider (ne $provider $cloud) (get $.Values $cloud | values | compact) }}
{{- fail (printf "the values under %s do not apply, as provider is %s" $cloud $provider) }}
{{- end }}
{{- end }}

{{- range $path, $credentials := dict "credentials" .Values.credentials "csi.credentials" (.Values.csi.credentials | default dict) }}
{{- $hasFile := or $credentials.secretName $credentials.configMapName }}
{{- if and $credentials.secretName $credentials.configMapName }}
{{- fail (printf "set only one of %s.secretName and %s.configMapName" $path $path) }}
{{- else if and $hasFile (not $provider) }}
{{- fail (printf "the file in %s needs provider, which says how to read it" $path) }}
{{- else if and $credentials.key (not $hasFile) }}
{{- fail (printf "%s.key needs %s.secretName or %s.configMapName" $path $path $path) }}
{{- else if and $credentials.workloadIdentity (not (has $provider (list "aws" "gce" "azure"))) }}
{{- fail (printf "%s.workloadIdentity needs provider to be aws, gce or azure" $path) }}
{{- end }}
{{- end }}

{{- range $name := list "failover" "csi" }}
{{- $own := get $.Values $name }}
{{- if and $own.enabled (not $own.serviceAccount.create) (not $own.serviceAccount.name) }}
{{- fail (printf "%s.serviceAccount.name is needed when %s.serviceAccount.create is false" $name $name) }}
{{- end }}
{{- $identity := (include "diskmoor.credentials" (dict "root" $ "name" $name) | fromYaml).workloadIdentity }}
{{- /* On Azure it also labels the pod, so it has a use with any service account. */}}
{{- if and $own.enabled (not $own.serviceAccount.create) $identity (ne $provider "azure") }}
{{- fail (printf "workloadIdentity needs %s.serviceAccount.create: annotate your own service account instead" $name) }}
{{- end }}
{{- end }}
{{- $account := include "diskmoor.account" (dict "root" . "name" "failover") }}
{{- if and .Values.failover.enabled .Values.csi.enabled (eq $account (include "diskmoor.account" (dict "root" . "name" "csi"))) }}
{{- fail "failover and csi need different service accounts, or each would have the other's rights" }}
{{- end }}

{{- /* The RBAC and the probes follow the values, and would not follow these flags. */}}
{{- $valueOf := dict
  "--enforce" "failover.enforce" "--no-delete-pods" "failover.deletePods" "--no-stand-ins" "failover.standIns"
  "--lease-name" "fullnameOverride" "--lease-namespace" "the release's namespace" "--metrics-address" "failover.metricsPort"
}}
{{- range .Values.failover.extraArgs }}
{{- $flag := splitList "=" . | first }}
{{- with get $valueOf $flag }}
{{- fail (printf "failover.extraArgs may not hold %s: use %s" $flag .) }}
{{- end }}
{{- end }}
