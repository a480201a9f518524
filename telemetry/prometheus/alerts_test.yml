# Run with: promtool test rules alerts_test.yml
# Each series has a sample every minute.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: An open breaker fires once for all processes, and clears when it closes
    interval: 1m
    input_series:
      - {series: 'outfuse_breaker_tripped_seconds{job="shop", instance="a", kind="topic", name="orders"}', values: 0+60x9 0x5}
      - {series: 'outfuse_breaker_tripped_seconds{job="shop", instance="b", kind="topic", name="orders"}', values: 0+60x9 0x5}
      - {series: 'outfuse_breakers_up{job="shop", instance="a"}', values: 1x15}
      - {series: 'up{job="shop", instance="a"}', values: 1x15}
    promql_expr_test:
      - expr: &OutfuseBreakerOpen 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseBreakerOpen", alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - {expr: *OutfuseBreakerOpen, eval_time: 6m, exp_samples: [{labels: '{job="shop", kind="topic", name="orders"}', value: 1}]}
      - {expr: *OutfuseBreakerOpen, eval_time: 10m, exp_samples: []}

  - name: An open breaker goes on firing while its state can't be read
    interval: 1m
    input_series:
      - {series: 'outfuse_breaker_tripped_seconds{job="shop", instance="a", kind="topic", name="orders"}', values: 400 stale _x28 0}
      - {series: 'outfuse_breakers_up{job="shop", instance="a"}', values: 1 0x28 1}
      - {series: 'outfuse_breakers_up{job="elsewhere"}', values: 1x30}
      - {series: 'up{job="shop", instance="a"}', values: 1x30}
    promql_expr_test:
      - {expr: *OutfuseBreakerOpen, eval_time: 29m, exp_samples: [{labels: '{job="shop", kind="topic", name="orders"}', value: 1}]}
      - {expr: *OutfuseBreakerOpen, eval_time: 30m, exp_samples: []}

  - name: An open breaker clears once its job is removed
    interval: 1m
    input_series:
      - {series: 'outfuse_breaker_tripped_seconds{job="shop", instance="a", kind="topic", name="orders"}', values: 400 stale}
      - {series: 'up{job="shop", instance="a"}', values: 1 0x8 stale}
    promql_expr_test:
      - {expr: *OutfuseBreakerOpen, eval_time: 9m, exp_samples: [{labels: '{job="shop", kind="topic", name="orders"}', value: 1}]}
      - {expr: *OutfuseBreakerOpen, eval_time: 10m, exp_samples: []}

  - name: Trips add up over processes, and age out
    interval: 1m
    input_series:
      - {series: 'outfuse_breaker_trips_total{job="shop", instance="a", kind="topic", name="orders"}', values: 7x70 8x4 9x60}
      - {series: 'outfuse_breaker_trips_total{job="shop", instance="b", kind="topic", name="orders"}', values: 0x72 1x4 2x60}
    promql_expr_test:
      - expr: &OutfuseBreakerFlapping 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseBreakerFlapping", alertstate="firing"})'
        eval_time: 77m
        exp_samples: []
      - {expr: *OutfuseBreakerFlapping, eval_time: 79m, exp_samples: [{labels: '{job="shop", kind="topic", name="orders"}', value: 1}]}
      - {expr: *OutfuseBreakerFlapping, eval_time: 110m, exp_samples: []}

  - name: The trips with which a counter appears count too, but not those of many names together
    interval: 1m
    input_series:
      - {series: 'outfuse_breaker_trips_total{job="shop", instance="a", kind="topic", name="orders"}', values: _x5 2 3 4x60}
      - {series: 'outfuse_breaker_trips_total{job="shop", instance="a", kind="topic", name="(other)"}', values: 0+100x60}
    promql_expr_test:
      - {expr: *OutfuseBreakerFlapping, eval_time: 6m, exp_samples: []}
      - {expr: *OutfuseBreakerFlapping, eval_time: 7m, exp_samples: [{labels: '{job="shop", kind="topic", name="orders"}', value: 1}]}
      - {expr: *OutfuseBreakerFlapping, eval_time: 40m, exp_samples: []}

  - name: An old backlog fires, outlasts an outage of the store, and clears
    interval: 1m
    input_series:
      - {series: 'outfuse_topic_oldest_seconds{job="shop", instance="a", topic="orders"}', values: 0+60x11 stale _x17 0}
      - {series: 'outfuse_topic_oldest_seconds{job="shop", instance="b", topic="orders"}', values: 0+60x11 stale _x17 0}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x11 0x17 1}
      - {series: 'up{job="shop", instance="a"}', values: 1x30}
    promql_expr_test:
      - expr: &OutfuseBacklogOld 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseBacklogOld", alertstate="firing"})'
        eval_time: 10m
        exp_samples: []
      - {expr: *OutfuseBacklogOld, eval_time: 11m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseBacklogOld, eval_time: 29m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseBacklogOld, eval_time: 30m, exp_samples: []}

  - name: An old backlog clears once its job is removed
    interval: 1m
    input_series:
      - {series: 'outfuse_topic_oldest_seconds{job="shop", instance="a", topic="orders"}', values: 700 stale}
      - {series: 'up{job="shop", instance="a"}', values: 1 0x8 stale}
    promql_expr_test:
      - {expr: *OutfuseBacklogOld, eval_time: 9m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseBacklogOld, eval_time: 10m, exp_samples: []}

  - name: A blocked key fires after five minutes, goes on while the store is down, and clears
    interval: 1m
    input_series:
      - {series: 'outfuse_topic_blocked_keys{job="shop", instance="a", topic="orders"}', values: 0 2x8 stale _x8 0x2}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x9 0x8 1x2}
      - {series: 'up{job="shop", instance="a"}', values: 1x21}
    promql_expr_test:
      - expr: &OutfuseKeyBlocked 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseKeyBlocked", alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - {expr: *OutfuseKeyBlocked, eval_time: 6m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseKeyBlocked, eval_time: 18m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseKeyBlocked, eval_time: 20m, exp_samples: []}

  - name: A first dead letter fires, though its counter appears at 1
    interval: 1m
    input_series:
      - {series: 'outfuse_publish_dead_letters_total{job="shop", instance="a", topic="orders"}', values: _x5 1x40}
    promql_expr_test:
      - expr: &OutfuseDeadLettersGrowing 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseDeadLettersGrowing", alertstate="firing"})'
        eval_time: 4m
        exp_samples: []
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 5m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 21m, exp_samples: []}

  - name: A further dead letter fires, though the gauge is capped
    interval: 1m
    input_series:
      - {series: 'outfuse_publish_dead_letters_total{job="shop", instance="a", topic="orders"}', values: 9x29 10x30}
      - {series: 'outfuse_topic_messages{job="shop", instance="a", topic="orders", state="dead"}', values: 100000x60}
    promql_expr_test:
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 29m, exp_samples: []}
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 30m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 46m, exp_samples: []}

  - name: An unscraped process's dead letter fires, and a replay doesn't
    interval: 1m
    input_series:
      - {series: 'outfuse_topic_messages{job="shop", instance="a", topic="orders", state="dead"}', values: 5x19 6x19 0x20}
    promql_expr_test:
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 19m, exp_samples: []}
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 20m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 36m, exp_samples: []}
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 41m, exp_samples: []}

  - name: A first quarantined message fires, though its counter appears at 1
    interval: 1m
    input_series:
      - {series: 'outfuse_handler_set_aside_total{job="shop", instance="a", subscription="mail", state="quarantined"}', values: _x5 1x40}
    promql_expr_test:
      - expr: &OutfuseQuarantineGrowing 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseQuarantineGrowing", alertstate="firing"})'
        eval_time: 4m
        exp_samples: []
      - {expr: *OutfuseQuarantineGrowing, eval_time: 5m, exp_samples: [{labels: '{job="shop", subscription="mail"}', value: 1}]}
      - {expr: *OutfuseQuarantineGrowing, eval_time: 21m, exp_samples: []}

  - name: A further quarantined message fires, though the gauge is capped
    interval: 1m
    input_series:
      - {series: 'outfuse_handler_set_aside_total{job="shop", instance="a", subscription="mail", state="quarantined"}', values: 9x29 10x30}
      - {series: 'outfuse_subscription_messages{job="shop", instance="a", subscription="mail", state="quarantined"}', values: 100000x60}
    promql_expr_test:
      - {expr: *OutfuseQuarantineGrowing, eval_time: 29m, exp_samples: []}
      - {expr: *OutfuseQuarantineGrowing, eval_time: 30m, exp_samples: [{labels: '{job="shop", subscription="mail"}', value: 1}]}
      - {expr: *OutfuseQuarantineGrowing, eval_time: 46m, exp_samples: []}

  - name: An unscraped process's quarantined message fires, and a replay doesn't
    interval: 1m
    input_series:
      - {series: 'outfuse_subscription_messages{job="shop", instance="a", subscription="mail", state="quarantined"}', values: 5x19 6x19 0x20}
    promql_expr_test:
      - {expr: *OutfuseQuarantineGrowing, eval_time: 19m, exp_samples: []}
      - {expr: *OutfuseQuarantineGrowing, eval_time: 20m, exp_samples: [{labels: '{job="shop", subscription="mail"}', value: 1}]}
      - {expr: *OutfuseQuarantineGrowing, eval_time: 36m, exp_samples: []}
      - {expr: *OutfuseQuarantineGrowing, eval_time: 41m, exp_samples: []}

  - name: Old counts are no news after a gap in scraping
    interval: 1m
    input_series:
      - {series: 'outfuse_publish_dead_letters_total{job="shop", instance="a", topic="orders"}', values: 7x60 _x70 7x60}
      - {series: 'outfuse_handler_set_aside_total{job="shop", instance="a", subscription="mail", state="quarantined"}', values: 7x60 _x70 7x60}
      - {series: 'outfuse_breaker_trips_total{job="shop", instance="a", kind="topic", name="orders"}', values: 9x60 _x70 9x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertname=~".*Growing|.*Flapping"}', eval_time: 135m, exp_samples: []}

  - name: A gauge that appears above zero fires, unless the job or only the process is new
    interval: 1m
    input_series:
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x60}
      - {series: 'outfuse_topic_messages{job="shop", instance="a", topic="orders", state="dead"}', values: _x30 5x30}
      - {series: 'outfuse_topic_messages{job="shop", instance="a", topic="old", state="dead"}', values: 5x60}
      - {series: 'outfuse_topic_messages{job="shop", instance="b", topic="old", state="dead"}', values: _x30 5x30}
      - {series: 'outfuse_subscription_messages{job="shop", instance="a", subscription="mail", state="quarantined"}', values: _x30 5x30}
    promql_expr_test:
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 5m, exp_samples: []}
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 31m, exp_samples: [{labels: '{job="shop", topic="orders"}', value: 1}]}
      - {expr: *OutfuseQuarantineGrowing, eval_time: 31m, exp_samples: [{labels: '{job="shop", subscription="mail"}', value: 1}]}
      - {expr: *OutfuseDeadLettersGrowing, eval_time: 46m, exp_samples: []}

  - name: The last sweeper stops, the store fails too, and both come back
    interval: 1m
    input_series:
      - {series: 'outfuse_sweepers{job="shop", instance="a"}', values: 1x4 0x4 stale _x9 1}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x9 0x9 1}
      - {series: 'up{job="shop", instance="a"}', values: 1x20}
    promql_expr_test:
      - expr: &OutfuseNoSweeper 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseNoSweeper", alertstate="firing"})'
        eval_time: 6m
        exp_samples: []
      - {expr: *OutfuseNoSweeper, eval_time: 7m, exp_samples: [{labels: '{job="shop"}', value: 1}]}
      - {expr: *OutfuseNoSweeper, eval_time: 19m, exp_samples: [{labels: '{job="shop"}', value: 1}]}
      - {expr: *OutfuseNoSweeper, eval_time: 20m, exp_samples: []}

  - name: The only relay is gone, and another store is still scraped
    interval: 1m
    input_series:
      - {series: 'outfuse_sweepers{job="shop", instance="a"}', values: 1x4 stale _x14 1}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x4 stale _x14 1}
      - {series: 'outfuse_store_up{job="elsewhere"}', values: 1x20}
    promql_expr_test:
      - {expr: *OutfuseNoSweeper, eval_time: 6m, exp_samples: []}
      - {expr: *OutfuseNoSweeper, eval_time: 7m, exp_samples: [{labels: '{job="shop"}', value: 1}]}
      - {expr: *OutfuseNoSweeper, eval_time: 20m, exp_samples: []}

  - name: The only relay is gone, which makes one alert
    interval: 1m
    input_series:
      - {series: 'outfuse_sweepers{job="shop", instance="a"}', values: 1x4 stale}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: *OutfuseNoSweeper, eval_time: 10m, exp_samples: [{labels: '{job="shop"}', value: 1}]}

  - name: Nothing has ever been scraped
    interval: 1m
    input_series:
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: _x10 1}
    promql_expr_test:
      - {expr: *OutfuseNoSweeper, eval_time: 3m, exp_samples: [{labels: '{}', value: 1}]}
      - {expr: *OutfuseNoSweeper, eval_time: 10m, exp_samples: []}

  - name: A store for consumers needs no sweeper until it has pending messages
    interval: 1m
    input_series:
      - {series: 'outfuse_sweepers{job="shop", instance="a"}', values: 0x20}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x20}
      - {series: 'outfuse_topic_messages{job="shop", instance="a", topic="orders", state="pending"}', values: _x10 3x10}
    promql_expr_test:
      - {expr: *OutfuseNoSweeper, eval_time: 9m, exp_samples: []}
      - {expr: *OutfuseNoSweeper, eval_time: 12m, exp_samples: [{labels: '{job="shop"}', value: 1}]}

  - name: A reserved topic needs no sweeper
    interval: 1m
    input_series:
      - {series: 'outfuse_sweepers{job="shop", instance="a"}', values: 0x20}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x20}
      - {series: 'outfuse_topic_messages{job="shop", instance="a", topic="jobs", state="pending"}', values: 3x20}
      - {series: 'outfuse_topic_reserved{job="shop", instance="a", topic="jobs"}', values: 1x9 stale}
    promql_expr_test:
      - {expr: *OutfuseNoSweeper, eval_time: 9m, exp_samples: []}
      - {expr: *OutfuseNoSweeper, eval_time: 12m, exp_samples: [{labels: '{job="shop"}', value: 1}]}

  - name: A key that a quarantined message blocks fires until a reading clears it
    interval: 1m
    input_series:
      - {series: 'outfuse_subscription_blocked_keys{job="shop", instance="a", subscription="billing"}', values: 0 2x8 stale _x8 0x2}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x9 0x8 1x2}
      - {series: 'up{job="shop", instance="a"}', values: 1x21}
    promql_expr_test:
      - expr: &OutfuseQuarantineBlocksKey 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseQuarantineBlocksKey", alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - {expr: *OutfuseQuarantineBlocksKey, eval_time: 6m, exp_samples: [{labels: '{job="shop", subscription="billing"}', value: 1}]}
      - {expr: *OutfuseQuarantineBlocksKey, eval_time: 18m, exp_samples: [{labels: '{job="shop", subscription="billing"}', value: 1}]}
      - {expr: *OutfuseQuarantineBlocksKey, eval_time: 19m, exp_samples: []}

  - name: A store that is down says nothing of sweepers
    interval: 1m
    input_series:
      - {series: 'outfuse_sweepers{job="shop", instance="a"}', values: 1 stale}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1 0x10}
      - {series: 'up{job="shop", instance="a"}', values: 1x10}
    promql_expr_test:
      - {expr: *OutfuseNoSweeper, eval_time: 10m, exp_samples: []}

  - name: One process loses the store
    interval: 1m
    input_series:
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1 0x8 1}
      - {series: 'outfuse_store_up{job="shop", instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: &OutfuseStoreDown 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseStoreDown", alertstate="firing"})'
        eval_time: 2m
        exp_samples: []
      - {expr: *OutfuseStoreDown, eval_time: 3m, exp_samples: [{labels: '{job="shop", instance="a"}', value: 1}]}
      - {expr: *OutfuseStoreDown, eval_time: 10m, exp_samples: []}

  - name: One process loses the breakers' state, and then the store too
    interval: 1m
    input_series:
      - {series: 'outfuse_breakers_up{job="shop", instance="a"}', values: 1 0x8 stale _x9 1}
      - {series: 'outfuse_store_up{job="shop", instance="a"}', values: 1x9 0x9 1}
    promql_expr_test:
      - expr: &OutfuseBreakersUnreachable 'count without (alertname, alertstate, severity) (ALERTS{alertname="OutfuseBreakersUnreachable", alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - {expr: *OutfuseBreakersUnreachable, eval_time: 6m, exp_samples: [{labels: '{job="shop", instance="a"}', value: 1}]}
      - {expr: *OutfuseBreakersUnreachable, eval_time: 19m, exp_samples: [{labels: '{job="shop", instance="a"}', value: 1}]}
      - {expr: *OutfuseBreakersUnreachable, eval_time: 20m, exp_samples: []}
