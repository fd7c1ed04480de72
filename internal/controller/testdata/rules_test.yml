rule_files: [../../../packaging/prometheus/landfall.rules.yml]
tests:
  - name: two replicas give one alert with the true count
    interval: 1m
    input_series:
      - {series: 'landfall_nodes{instance="a", group="ci", state="failed"}', values: 2x60}
      - {series: 'landfall_nodes{instance="b", group="ci", state="failed"}', values: 2x60}
      - {series: 'landfall_nodes{instance="a", group="ci", state="ready"}', values: 90x60}
      - {series: 'landfall_nodes{instance="a", group="ci", state="lost"}', values: 11x60}
      - {series: 'landfall_nodes{instance="a", group="web", state="ready"}', values: 2x60}
      - {series: 'landfall_nodes{instance="a", group="web", state="lost"}', values: 2x60}
      - {series: 'landfall_nodes{instance="a", state="ready"}', values: 50x60}
      - {series: 'landfall_nodes{instance="a", state="lost"}', values: 1x60}
      - {series: 'landfall_rollouts{instance="a", group="ci", state="halted"}', values: 1x60}
      - {series: 'landfall_rollouts{instance="a", group="web", state="rolling"}', values: 1x60}
      - {series: 'landfall_time_to_ready_seconds_bucket{group="ci", le="600"}', values: 0+1x60}
      - {series: 'landfall_time_to_ready_seconds_bucket{group="ci", le="1200"}', values: 0+2x60}
      - {series: 'landfall_time_to_ready_seconds_bucket{group="ci", le="+Inf"}', values: 0+2x60}
      - {series: 'landfall_database_up{instance="a"}', values: 1x60}
      - {series: 'landfall_database_up{instance="b"}', values: 0x60}
      - {series: 'landfall_webhook_failures_total{instance="a"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, group, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="LandfallNodesFailing", group="ci"}', value: 1}
          - {labels: '{alertname="LandfallNodesLost", group="web"}', value: 1}
          - {labels: '{alertname="LandfallNodesLost"}', value: 1}
          - {labels: '{alertname="LandfallRolloutHalted", group="ci"}', value: 1}
          - {labels: '{alertname="LandfallSlowBoots", group="ci"}', value: 1}
          - {labels: '{alertname="LandfallDatabaseDown", instance="b"}', value: 1}
          - {labels: '{alertname="LandfallWebhookFailing", instance="a"}', value: 1}
    alert_rule_test:
      - alertname: LandfallNodesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {group: ci, state: failed, severity: warning}
            exp_annotations: {summary: 2 failed in group ci, description: 'Run: landfall-controller nodes --state failed'}
  - name: silence is an alert
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="LandfallControllerAbsent"}', value: 1}]
