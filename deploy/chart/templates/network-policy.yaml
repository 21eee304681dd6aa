{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- /* A rule with an empty `from` would let in everyone. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "clickloop.metadata" (list . "roles") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "clickloop.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- with $policy.monitoring }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports: [{port: http}]
  {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- with $policy.clients }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "clickloop.metadata" (list $ "api") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "clickloop.component" (list $ "api") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports: [{port: http}]
{{- end }}
{{- end }}
