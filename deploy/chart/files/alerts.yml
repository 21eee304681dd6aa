# The chart replaces job="clickloop" with its release's job. docs/monitoring.md has the runbook.
#
# Gauges from the store take `max` over replicas, and most look back two minutes, so that a slow
# scrape neither resolves an alert nor restarts its `for`.
groups:
  - name: clickloop
    rules:
      - alert: ClickloopRoleDown
        expr: |
          max by (job, role) (up{job="clickloop"}) == 0
          or absent(up{job="clickloop", role="api"})
          or absent(up{job="clickloop", role="bandit"})
          or absent(up{job="clickloop", role="deers"})
          or absent(up{job="clickloop", role="trainer"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of the {{ $labels.role }} role answers.
          description: Read its log. If it runs, check that Prometheus can reach it, with the monitor token.

      - alert: ClickloopDegraded
        expr: max by (job) (avg_over_time(clickloop_degraded{job="clickloop"}[2m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An API replica cannot reach Kafka or Redis.
          description: Its log says which. It recommends from what it last knew until that is back.

      - alert: ClickloopLagGrowing
        expr: |
          max by (job, worker) (max_over_time(clickloop_lag{job="clickloop"}[2m])) > 10000
          and deriv(max by (job, worker) (clickloop_lag{job="clickloop"})[10m:30s]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.worker }} workers are falling behind.
          description: Add replicas, up to the number of partitions. If batches are slow, look at Redis's CPU.

      - alert: ClickloopWorkerStalled
        expr: |
          max by (job, worker) (max_over_time(clickloop_read_until_timestamp_seconds{job="clickloop"}[2m]))
          == max by (job, worker) (max_over_time(clickloop_read_until_timestamp_seconds{job="clickloop"}[2m] offset 3m))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A partition of the {{ $labels.worker }} workers stands still.
          description: Their /readyz and `clickloop status` say why. Restart a worker that gives no reason.

      - alert: ClickloopPartitionHalted
        expr: max by (job, worker) (max_over_time(clickloop_halted_partitions{job="clickloop"}[2m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Records were gone before the {{ $labels.worker }} workers could read them.
          description: See what is lost with `clickloop status`, and go on with `clickloop resume`.

      # The trainer rests when little is new, and a pinned model is meant to grow old.
      - alert: ClickloopModelStale
        expr: |
          max by (job, slot) (max_over_time(clickloop_model_age_seconds{job="clickloop"}[2m]))
            > 600 + 3 * max by (job, slot) (max_over_time(clickloop_retrain_every_seconds{job="clickloop"}[2m]))
          and max by (job, slot) (delta(clickloop_impressions{job="clickloop"}[15m])) > 1000
          unless max by (job, slot) (max_over_time(clickloop_model_pinned{job="clickloop"}[2m])) == 1
          unless sum by (job, slot) (increase(clickloop_training_rounds_total{job="clickloop", result="rested"}[20m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slot {{ $labels.slot }} has traffic, but no new model.
          description: Read the trainer's log for flawed rounds. If it is silent, restart it.

      - alert: ClickloopModelMissing
        expr: |
          max by (job, slot) (max_over_time(clickloop_retrain_every_seconds{job="clickloop"}[2m]))
          and max by (job, slot) (max_over_time(clickloop_impressions{job="clickloop"}[2m])) > 10000
          unless max by (job, slot) (max_over_time(clickloop_model_version{job="clickloop"}[2m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The DEERS slot {{ $labels.slot }} has no model, so the bandit serves it.
          description: Read the trainer's log. A slot that was a bandit may need `clickloop rebuild`.

      # The DEERS workers reject the same records as the bandit workers.
      - alert: ClickloopRejectsRising
        expr: |
          (sum by (job, role) (increase(clickloop_events_total{job="clickloop", worker!="deers", fate="rejected"}[10m])) > 10)
            / sum by (job, role) (increase(clickloop_events_total{job="clickloop", worker!="deers"}[10m])) > 0.01
          or (sum by (job, role) (increase(clickloop_received_events_total{job="clickloop", fate="rejected"}[10m])) > 10)
            / sum by (job, role) (increase(clickloop_received_events_total{job="clickloop"}[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} role rejects {{ $value | humanizePercentage }} of its events.
          description: The API gives each reason in its answer to the sender, and the workers' are in `clickloop rejects`.

      # Some sites always have many, such as orders from search. So compare with the day before.
      - alert: ClickloopUnmatchedOutcomesRising
        expr: |
          (
            (sum by (job) (increase(clickloop_unmatched_outcomes_total{job="clickloop", worker="bandit"}[1h])) > 100)
              / sum by (job) (increase(clickloop_events_total{job="clickloop", worker="bandit", fate="counted", type!="impression"}[1h]))
            > 0.1
          ) > 2 * (
            sum by (job) (increase(clickloop_unmatched_outcomes_total{job="clickloop", worker="bandit"}[1d] offset 1h))
              / (sum by (job) (increase(clickloop_events_total{job="clickloop", worker="bandit", fate="counted", type!="impression"}[1d] offset 1h)) > 0)
            or 0 * max by (job) (up{job="clickloop"})
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of clicks and orders find no impression."
          description: The health dashboard has the reasons. Check that both events name the same user, item and slot.

      # Only where the slot's own rate would have given 20, so that it cannot be chance.
      - alert: ClickloopClicksStopped
        expr: |
          max by (job, slot) (delta(clickloop_successes{job="clickloop"}[30m])) == 0
          and max by (job, slot) (delta(clickloop_impressions{job="clickloop"}[30m]))
            * max by (job, slot) (max_over_time(clickloop_successes{job="clickloop"}[2m]))
            / max by (job, slot) (max_over_time(clickloop_impressions{job="clickloop"}[2m])) > 20
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The slot {{ $labels.slot }} has impressions, but no success for half an hour.
          description: Check the site's click tracking. Meanwhile every impression is learnt as a failure.

      - alert: ClickloopImpressionsStopped
        expr: |
          max by (job, slot) (max_over_time(clickloop_impressions{job="clickloop"}[2m]))
            == max by (job, slot) (max_over_time(clickloop_impressions{job="clickloop"}[2m] offset 30m))
          and max by (job, slot) (delta(clickloop_impressions{job="clickloop"}[6h])) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The busy slot {{ $labels.slot }} has had no impression for half an hour.
          description: If the lag is 0, the site has stopped sending them, or sends them under another slot.

      - alert: ClickloopRedisNearlyFull
        expr: |
          max by (job) (
            last_over_time(clickloop_store_bytes{job="clickloop"}[2m])
            / (last_over_time(clickloop_store_limit_bytes{job="clickloop"}[2m]) > 0)
          ) > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis is at {{ $value | humanizePercentage }} of its memory limit.
          description: Raise `maxmemory`, or shorten `history_retention` or `order_window`. At the limit the workers wait.
