{{- if .Values.autoscaling.enabled }}
{{- if not .Values.serviceMonitor.enabled }}
{{- fail "autoscaling needs serviceMonitor.enabled, to read the lag" }}
{{- end }}
{{- $most := int .Values.settings.partitions }}
{{- range $name := list "bandit" "deers" }}
{{- $least := int (get $.Values $name).replicas }}
{{- if or (lt $least 1) (gt $least $most) }}
{{- fail (printf "with autoscaling, %s.replicas must be from 1 to settings.partitions" $name) }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "clickloop.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "clickloop.name" $ }}-{{ $name }}}
  minReplicaCount: {{ $least }}
  maxReplicaCount: {{ $most }}
  advanced:
    horizontalPodAutoscalerConfig:
      name: {{ include "clickloop.name" $ }}-{{ $name }}
  triggers:
    # From Prometheus rather than Kafka, so that KEDA needs no access to the brokers.
    - type: prometheus
      metadata:
        serverAddress: {{ quote $.Values.autoscaling.prometheus }}
        query: max(clickloop_lag{job="{{ include "clickloop.job" $ }}", worker="{{ $name }}"})
        threshold: {{ int $.Values.autoscaling.lagPerReplica | quote }}
{{- end }}
{{- end }}
