# Start it with ./up, which writes the secrets to .env. docs/deploy.md has the rest.
name: clickloop

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-check: &check
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 2m

x-servers: &servers
  CLICKLOOP_CONFIG: /etc/clickloop/clickloop.toml
  CLICKLOOP_KAFKA: kafka:19092
  CLICKLOOP_REDIS: redis://redis:6379
  CLICKLOOP_REDIS_PASSWORD: &redis-password ${CLICKLOOP_REDIS_PASSWORD:?run deploy/up}

x-clickloop: &clickloop
  <<: *service
  image: clickloop:local
  pull_policy: never # `api` builds it
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 15s
  environment: *servers
  volumes:
    - type: bind
      source: ${SETTINGS_FILE:-../clickloop.example.toml}
      target: /etc/clickloop/clickloop.toml
      read_only: true
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

x-role: &role
  <<: *clickloop
  healthcheck:
    <<: *check
    # The image has no curl, and urllib would obey a proxy that Docker has passed in.
    test:
      - CMD
      - python
      - -c
      - |
        from http.client import HTTPConnection
        role = HTTPConnection("127.0.0.1:8080")
        role.request("GET", "/readyz")
        raise SystemExit(role.getresponse().status != 200)

x-simulator: &simulator
  <<: *clickloop
  profiles: [simulate]
  restart: on-failure
  environment:
    <<: *servers
    CLICKLOOP_ADMIN_TOKEN: &admin-token ${CLICKLOOP_ADMIN_TOKEN:?run deploy/up}
  depends_on:
    api: {condition: service_healthy}

services:
  kafka:
    <<: *service
    image: apache/kafka:4.3.1
    env_file: kafka.env
    environment:
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    stop_grace_period: 30s
    healthcheck:
      <<: *check
      # Kafka's own tools would start a JVM each time.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]

  redis:
    <<: *service
    image: valkey/valkey:9.1.2-alpine
    command:
      - valkey-server
      - --bind
      - 0.0.0.0
      - --port
      - "6379"
      - --requirepass
      - *redis-password
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --maxmemory
      - ${REDIS_MEMORY:-1gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: *redis-password
    volumes: [redis:/data]
    healthcheck:
      <<: *check
      test: [CMD, valkey-cli, -e, -p, "6379", ping]

  api:
    <<: *role
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [run, api]
    environment:
      <<: *servers
      CLICKLOOP_CLIENT_TOKEN: ${CLICKLOOP_CLIENT_TOKEN:?run deploy/up}
      CLICKLOOP_MONITOR_TOKEN: ${CLICKLOOP_MONITOR_TOKEN:?run deploy/up}
      CLICKLOOP_ADMIN_TOKEN: *admin-token
    ports: ["127.0.0.1:${API_PORT:-8080}:8080"]

  bandit:
    <<: *role
    command: [run, bandit]

  deers:
    <<: *role
    command: [run, deers]

  trainer:
    <<: *role
    command: [run, trainer]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.14.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    cap_drop: [ALL]
    secrets: [monitor-token] # compose copies it in, so the root cannot be read-only
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./chart/files/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:13.2.3
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/up}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/earning.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      # Grafana 13 stops its Prometheus plugin to update it, and loses it if that fails.
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
    cap_drop: [ALL]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./compose/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./compose/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./chart/files/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:3000/api/health"]

  # Both stop after a few hours, so that a forgotten stack does not fill Redis.
  simulate-ads:
    <<: *simulator
    command: [simulate, ads, --url, "http://api:8080", --rate, "100", --customers, "1000000"]

  simulate-shop:
    <<: *simulator
    command: [simulate, shop, --url, "http://api:8080", --rate, "100", --customers, "100000"]

secrets:
  monitor-token:
    environment: CLICKLOOP_MONITOR_TOKEN

volumes:
  kafka:
  redis:
  prometheus:
  grafana:
