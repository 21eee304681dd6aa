{{/* Helm allows a release 53 characters, which leaves a Service's name room for "-metrics". */}}
{{- define "clickloop.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- ternary $name (printf "clickloop-%s" $name) (hasPrefix "clickloop" $name) | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{/* The Prometheus label that tells this release from others. */}}
{{- define "clickloop.job" -}}
{{ .Release.Namespace }}/{{ include "clickloop.name" . }}
{{- end }}

{{- define "clickloop.selector" -}}
app.kubernetes.io/name: clickloop
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "clickloop.component" -}}
{{ include "clickloop.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root, a component and, optionally, more labels. */}}
{{- define "clickloop.metadata" -}}
{{- $root := first . -}}
name: {{ include "clickloop.name" $root }}-{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "clickloop.component" (slice . 0 2) | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- range slice . 2 }}
  {{- range $key, $value := . }}
  {{ $key }}: {{ $value | toString | quote }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* Every role's values by its name, with `args` and the defaults filled in, as YAML. */}}
{{- define "clickloop.roles" -}}
{{- $roles := dict -}}
{{- range $name := list "api" "bandit" "deers" "trainer" -}}
{{- $_ := set $roles $name (set (deepCopy (get $.Values $name)) "args" (list "run" $name)) -}}
{{- end -}}
{{- range $name, $role := .Values.ingest -}}
{{- $args := list "run" "ingest" "--topic" (toString $role.topic) "--format" ($role.format | default "native") -}}
{{- $defaults := dict "args" $args "replicas" 1 "resources" $.Values.bandit.resources -}}
{{- $_ := set $roles (printf "ingest-%s" $name) (include "clickloop.over" (list $role $defaults) | fromYaml) -}}
{{- end -}}
{{- range $name, $role := $roles }}
{{ $name }}: {{- include "clickloop.over" (list $role $.Values.pods) | nindent 2 }}
{{- end }}
{{- end }}

{{/* The first table's keys over the second's. Sprig's `merge` would take 0 and false for absent. */}}
{{- define "clickloop.over" -}}
{{- $merged := deepCopy (last .) -}}
{{- range $key, $value := first . }}{{ $_ := set $merged $key $value }}{{ end -}}
{{- toYaml $merged -}}
{{- end }}

{{- define "clickloop.settings" -}}
{{- $settings := .Values.settings -}}
{{- $_ := required "set settings.kafka to your bootstrap servers" $settings.kafka -}}
{{- $_ := required "set settings.redis to your server's URL" $settings.redis -}}
{{- range $key, $_ := $settings -}}
{{- if regexMatch "_(token|password)$" $key -}}
{{- fail (printf "settings.%s would lie in a ConfigMap: put CLICKLOOP_%s in the Secret" $key (upper $key)) -}}
{{- end -}}
{{- end -}}
{{- if regexMatch "://[^/]*:[^/]+@|[?&]password=" $settings.redis -}}
{{- fail "the password in settings.redis would lie in a ConfigMap: put CLICKLOOP_REDIS_PASSWORD in the Secret" -}}
{{- end -}}
{{- toToml $settings -}}
{{- end }}
