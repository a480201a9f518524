# Alerts for Outfuse. Scrape all the processes of one store under one job, and each store under its own.
#
# Every process shows the same gauges, so they are combined with max.
# Gauges that can't be read are absent. An alert on one refers to its own ALERTS series, so that
# it goes on firing until a reading clears it, or its job has no targets left.
# increase() misses the value with which a counter first appears, so one unseen for a day is taken whole.
groups:
  - name: outfuse
    rules:
      - alert: OutfuseBreakerOpen
        expr: |
          max by (job, kind, name) (outfuse_breaker_tripped_seconds) > 300
          or max by (job, kind, name) (ALERTS{alertname="OutfuseBreakerOpen", alertstate="firing"})
            and on (job) up unless on (job) outfuse_breakers_up == 1
        labels:
          severity: critical
        annotations:
          summary: The breaker of {{ $labels.kind }} {{ $labels.name }} has not been closed for over 5 minutes.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusebreakeropen

      - alert: OutfuseBreakerFlapping
        expr: |
          round(sum by (job, kind, name) (
            max_over_time(outfuse_breaker_trips_total{name!="(other)"}[30m])
              unless last_over_time(outfuse_breaker_trips_total[1d] offset 30m)
            or increase(outfuse_breaker_trips_total{name!="(other)"}[30m])
          )) >= 4
        labels:
          severity: warning
        annotations:
          summary: The breaker of {{ $labels.kind }} {{ $labels.name }} has tripped 4 times or more in 30 minutes.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusebreakerflapping

      - alert: OutfuseBacklogOld
        expr: |
          max by (job, topic) (outfuse_topic_oldest_seconds) > 600
          or max by (job, topic) (ALERTS{alertname="OutfuseBacklogOld", alertstate="firing"})
            and on (job) up unless on (job) outfuse_store_up == 1
        labels:
          severity: warning
        annotations:
          summary: A message of topic {{ $labels.topic }} has waited for over 10 minutes.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusebacklogold

      - alert: OutfuseKeyBlocked
        expr: |
          max by (job, topic) (outfuse_topic_blocked_keys) > 0
          or max by (job, topic) (ALERTS{alertname="OutfuseKeyBlocked", alertstate="firing"})
            and on (job) up unless on (job) outfuse_store_up == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Topic {{ $labels.topic }} has had a key waiting behind a failing message for over 5 minutes.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusekeyblocked

      - alert: OutfuseQuarantineBlocksKey
        expr: |
          max by (job, subscription) (outfuse_subscription_blocked_keys) > 0
          or max by (job, subscription) (ALERTS{alertname="OutfuseQuarantineBlocksKey", alertstate="firing"})
            and on (job) up unless on (job) outfuse_store_up == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Subscription {{ $labels.subscription }} has had a key blocked by a quarantined message for over 5 minutes.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusequarantineblockskey

      # The gauge shows the work of processes that aren't scraped, and the counter goes on when the gauge is capped.
      - alert: OutfuseDeadLettersGrowing
        expr: |
          max by (job, topic) (
            max_over_time(outfuse_publish_dead_letters_total[15m]) > 0
              unless last_over_time(outfuse_publish_dead_letters_total[1d] offset 15m)
            or increase(outfuse_publish_dead_letters_total[15m]) > 0
            or delta(outfuse_topic_messages{state="dead"}[15m]) > 0
            or outfuse_topic_messages{state="dead"} > 0
              unless on (job, topic) last_over_time(outfuse_topic_messages{state="dead"}[1d] offset 15m)
              and on (job) outfuse_store_up offset 15m == 1
          )
        labels:
          severity: warning
        annotations:
          summary: Topic {{ $labels.topic }} has had new dead letters in the last 15 minutes.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusedeadlettersgrowing

      - alert: OutfuseQuarantineGrowing
        expr: |
          max by (job, subscription) (
            max_over_time(outfuse_handler_set_aside_total{state="quarantined"}[15m]) > 0
              unless last_over_time(outfuse_handler_set_aside_total[1d] offset 15m)
            or increase(outfuse_handler_set_aside_total{state="quarantined"}[15m]) > 0
            or delta(outfuse_subscription_messages{state="quarantined"}[15m]) > 0
            or outfuse_subscription_messages{state="quarantined"} > 0
              unless on (job, subscription) last_over_time(outfuse_subscription_messages{state="quarantined"}[1d] offset 15m)
              and on (job) outfuse_store_up offset 15m == 1
          )
        labels:
          severity: warning
        annotations:
          summary: Subscription {{ $labels.subscription }} has quarantined messages in the last 15 minutes.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusequarantinegrowing

      # A store that only serves consumers has pending messages only on reserved topics, and has never had a sweeper.
      - alert: OutfuseNoSweeper
        expr: |
          max by (job) (outfuse_sweepers) == 0
            and on (job) (
              outfuse_topic_messages{state="pending"} > 0 unless on (job, topic) outfuse_topic_reserved
              or max_over_time(outfuse_sweepers[1d]) > 0
            )
          or max by (job) (max_over_time(outfuse_sweepers[1d])) > 0
            unless on (job) outfuse_store_up
          or max by (job) (ALERTS{alertname="OutfuseNoSweeper", alertstate="firing"})
            and on (job) up unless on (job) outfuse_store_up == 1
          or on () absent(outfuse_store_up)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No sweeper is running, or no process is left to report one.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusenosweeper

      - alert: OutfuseStoreDown
        expr: max by (job, instance) (outfuse_store_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The store doesn't answer {{ $labels.instance }}.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusestoredown

      - alert: OutfuseBreakersUnreachable
        expr: |
          max by (job, instance) (outfuse_breakers_up) == 0
          or max by (job, instance) (ALERTS{alertname="OutfuseBreakersUnreachable", alertstate="firing"})
            and on (job, instance) outfuse_store_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The breakers' shared state can't be read by {{ $labels.instance }}.
          runbook_url: https://github.com/outfuse/outfuse/blob/main/docs/operations.md#outfusebreakersunreachable
