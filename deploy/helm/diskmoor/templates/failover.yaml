{{- if .Values.failover.enabled }}
{{- $part := dict "root" . "name" "failover" }}
{{- $name := include "diskmoor.name" $part }}
{{- $own := .Values.failover }}
{{- /* `helm upgrade --reuse-values` from a chart without these leaves them out. */}}
{{- $fencing := $own.fencing | default dict }}
{{- include "diskmoor.deployment" $part }}
        {{- include "diskmoor.container" $part | nindent 8 }}
            {{- include "diskmoor.flags" (list
              (list "lease-name" (and (ne $name "diskmoor-failover") $name))
              (list "node-selector" $own.selector)
              (list "max-nodes-out" $own.maxNodesOut)
              (list "stall-after" $own.stallAfter)
              (list "lease-duration" $own.leaseDuration)
              (list "fence-after" $fencing.after)
              (list "max-nodes-fenced" $fencing.maxNodes)
            ) | indent 12 }}
            {{- range $flag, $isOn := dict "fence-control-plane" $fencing.controlPlane "fence-discard-local-data" $fencing.discardLocalData "restart-fenced" $fencing.restart }}
            {{- if $isOn }}
            - --{{ $flag }}
            {{- end }}
            {{- end }}
            {{- if not $own.deletePods }}
            - --no-delete-pods
            {{- end }}
            {{- if not $own.standIns }}
            - --no-stand-ins
            {{- end }}
            {{- if $own.enforce }}
            - --enforce
            {{- end }}
            {{- range $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
---
{{ include "diskmoor.disruptionBudget" $part }}
{{- include "diskmoor.serviceAccount" $part }}
{{- end }}
