apiVersion: v1
kind: ConfigMap
metadata: {{- include "clickloop.metadata" (list . "settings") | nindent 2 }}
data:
  clickloop.toml: | {{- include "clickloop.settings" . | nindent 4 }}
