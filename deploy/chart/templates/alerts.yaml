{{- if .Values.alerts.enabled }}
{{- if not .Values.serviceMonitor.enabled }}
{{- fail "alerts need serviceMonitor.enabled, whose labels they select by" }}
{{- end }}
{{- $job := printf "job=%q" (include "clickloop.job" .) }}
{{- $file := .Files.Get "files/alerts.yml" | replace "job=\"clickloop\"" $job | fromYaml }}
{{- range (first $file.groups).rules }}
{{- /* Alertmanager's routes often go by namespace, which the aggregations drop. */}}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- $_ := set .labels "job" (include "clickloop.job" $) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "clickloop.metadata" (list . "alerts" .Values.alerts.labels) | nindent 2 }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}
