image:
  repository: clickloop # none is published: build deploy/Dockerfile, and push it to your registry
  tag: "" # in quotes; else the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# The settings file, key for key as docs/settings.md has it. A change rolls every pod.
settings:
  kafka: "" # required: bootstrap servers
  redis: "" # required: a URL, without the password
  partitions: 8
  slots: {}

# Required: the name of a Secret with CLICKLOOP_CLIENT_TOKEN, CLICKLOOP_MONITOR_TOKEN and
# CLICKLOOP_ADMIN_TOKEN and, if the servers want them, CLICKLOOP_REDIS_PASSWORD and
# CLICKLOOP_KAFKA_PASSWORD.
secret: ""
# The name of a Secret to mount at /etc/clickloop-tls, for `kafka_ca_file` and the like.
tlsSecret: ""
host: 0.0.0.0 # "::" where pods have only IPv6

# Each role also takes any key of `pods`, in place of the value there.
# No CPU limits: throttling would show in the API's latency.
api:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1536Mi}
bandit:
  replicas: 1
  resources: &worker
    requests: {cpu: 250m, memory: 192Mi}
    limits: {memory: 1Gi}
deers:
  replicas: 1
  resources: *worker
trainer:
  replicas: 1 # a second one stands by
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 3Gi}

# Topics of your own, by a short name: {tracks: {topic: site.tracks, format: segment}}.
# Each is a role, with the bandit workers' resources unless it has its own.
ingest: {}

pods:
  annotations: {}
  env: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

# The first two need the Prometheus operator. Their labels are those that it selects by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s # at most a minute, for the alerts' sake
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar. One serves every release, so enable it in only one.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Lets in only these peers, each written as in a NetworkPolicy's `from`.
networkPolicy:
  enabled: false
  clients: [{podSelector: {}}] # to the API; by default the release's namespace
  monitoring: # to every role
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  egress: [] # rules for Kafka and Redis, to which DNS is added; without any, all may leave

# Scales the bandit and DEERS workers between their `replicas` and `settings.partitions`.
# It needs KEDA, and `serviceMonitor`.
autoscaling:
  enabled: false
  prometheus: http://prometheus-operated.monitoring:9090
  lagPerReplica: 50000
