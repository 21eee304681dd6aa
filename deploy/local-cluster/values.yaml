# The chart on the servers of servers.yaml, small enough for a laptop.
secret: clickloop
settings:
  kafka: kafka:19092
  redis: redis://redis:6379
  slots:
    banner: {holdout: 0.05}
    feed: {policy: deers, holdout: 0.05, retrain_every: 10s}
api:
  replicas: 1
  resources: &small
    requests: {cpu: 100m}
bandit:
  resources: *small
deers:
  resources: *small
trainer:
  resources: *small
