{{- $secret := required "set secret to the name of a Secret with the tokens; values.yaml lists its keys" .Values.secret }}
{{- range $name, $role := include "clickloop.roles" . | fromYaml }}
{{- $component := include "clickloop.component" (list $ $name) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "clickloop.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- if not (and $.Values.autoscaling.enabled (has $name (list "bandit" "deers"))) }}
  replicas: {{ $role.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $component | nindent 6 }}
  template:
    metadata:
      labels: {{- $component | nindent 8 }}
      annotations:
        checksum/settings: {{ include "clickloop.settings" $ | sha256sum | quote }}
        {{- with $role.annotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named clickloop would set CLICKLOOP_PORT
      securityContext: {{- toYaml $role.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick $role "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $component | nindent 14 }}
      containers:
        - name: clickloop
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{ toJson $role.args }}
          env:
            - {name: CLICKLOOP_CONFIG, value: /etc/clickloop/clickloop.toml}
            - {name: CLICKLOOP_HOST, value: {{ quote $.Values.host }}}
            - {name: CLICKLOOP_PORT, value: "8080"}
            {{- $keys := list "REDIS_PASSWORD" "KAFKA_PASSWORD" }}
            {{- if eq $name "api" }}
            {{- $keys = concat $keys (list "CLIENT_TOKEN" "MONITOR_TOKEN" "ADMIN_TOKEN") }}
            {{- end }}
            {{- range $keys }}
            - name: CLICKLOOP_{{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ quote $secret }}
                  key: CLICKLOOP_{{ . }}
                  optional: {{ hasSuffix "PASSWORD" . }}
            {{- end }}
            {{- with $role.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 8080}
          # A role that waits for Kafka or Redis is alive, so an outage restarts nothing.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if eq $name "api" }}
          lifecycle:
            preStop: # requests keep coming until every node has heard that the pod is going
              exec: {command: [sleep, "5"]}
          {{- end }}
          resources: {{- toYaml $role.resources | nindent 12 }}
          securityContext: {{- toYaml $role.securityContext | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/clickloop, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.tlsSecret }}
            - {name: tls, mountPath: /etc/clickloop-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "clickloop.name" $ }}-settings}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        {{- with $.Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "clickloop.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # or an outage of Redis would hold up every drain
  selector:
    matchLabels: {{- $component | nindent 6 }}
{{- end }}
