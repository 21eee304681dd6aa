{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "clickloop.metadata" (list . "dashboards" .Values.dashboards.labels) | nindent 2 }}
data:
  {{- /* The sidecar writes every chart's dashboards into one folder. */}}
  {{- range $path, $content := .Files.Glob "files/dashboards/*.json" }}
  clickloop-{{ base $path }}: | {{- toString $content | nindent 4 }}
  {{- end }}
{{- end }}
