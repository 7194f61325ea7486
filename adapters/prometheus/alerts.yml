# Example alert rules for Snowshed. docs/runbook.md says what to do about each.
groups:
  - name: snowshed
    rules:
      - alert: SnowshedClientsDegraded
        expr: |
          sum by (job, route) (rate(snowshed_requests_total{source=~"fallback|refused", reason!~"rate-limit|degraded"}[2m]))
            / sum by (job, route) (rate(snowshed_requests_total[2m])) > 0.05
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.route }} get the fallback or a 503"

      # The range bridges the probes. Half-open alone is no alarm: it lasts while only hits arrive.
      - alert: SnowshedBreakerOpen
        expr: |
          max by (job, breaker) (
            max_over_time(snowshed_breaker_state{state="open"}[1m]) unless ignoring (state) snowshed_breaker_held == 1
          ) == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The origin behind breaker {{ $labels.breaker }} is failing"

      - alert: SnowshedShardsOpen
        expr: max by (job, dependency) (max_over_time(snowshed_shards{state="open"}[1m])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} shards of {{ $labels.dependency }} are cut off by their breakers"

      - alert: SnowshedBudgetSpent
        expr: sum by (job, dependency) (rate(snowshed_budget_refused_total[2m])) > 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Budget {{ $labels.dependency }} refuses {{ $value | humanize }} calls a second"

      - alert: SnowshedRedisDown
        expr: min by (job, role) (snowshed_redis_up) == 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "An instance can't reach the {{ $labels.role }} Redis"

      # A purge reaches the fleet through any one Redis.
      - alert: SnowshedPurgesQueued
        expr: max by (job) (min without (role) (snowshed_redis_queued_purges)) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Purges have not reached the fleet, so other instances may serve old content"

      - alert: SnowshedOverrideForgotten
        expr: max by (job, kind) (snowshed_overrides) > 0
        for: 12h
        labels: {severity: ticket}
        annotations:
          summary: "A {{ $labels.kind }} override has been in force for 12 hours"
