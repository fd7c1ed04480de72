# Alerts for the metrics of landfall-controller. Scrape every replica.
#
# Each replica counts the whole fleet, so those counts are taken with max, not sum. The
# metrics name no node: `landfall-controller nodes --state STATE` does, and so does the webhook.
groups:
  - name: landfall
    rules:
      - alert: LandfallNodesFailing
        expr: max by (group, state) (landfall_nodes{state=~"failed|degraded"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} {{ $labels.state }} {{ with $labels.group }}in group {{ . }}{{ else }}outside the groups{{ end }}'
          description: 'Run: landfall-controller nodes --state {{ $labels.state }}'

      # A pool loses machines all the time, so for a group it takes a share.
      - alert: LandfallNodesLost
        expr: |
          max by (group) (landfall_nodes{state="lost", group=""}) > 0
          or
          max by (group) (landfall_nodes{state="lost"})
            > 0.25 * sum by (group) (max by (group, state) (landfall_nodes{state!="stopped"}))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} lost {{ with $labels.group }}in group {{ . }}{{ else }}outside the groups{{ end }}'
          description: 'Run: landfall-controller nodes --state lost'

      - alert: LandfallRolloutHalted
        expr: max by (group) (landfall_rollouts{state="halted"}) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The rollout to group {{ $labels.group }} has halted'
          description: 'Run: landfall-controller config status --group {{ $labels.group }}'

      - alert: LandfallSlowBoots
        expr: histogram_quantile(0.9, sum by (group, le) (rate(landfall_time_to_ready_seconds_bucket[30m]))) > 600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: 'Over a tenth of the boots {{ with $labels.group }}in group {{ . }}{{ else }}outside the groups{{ end }} take over 10 minutes'
          description: 'The page shows each boot as a timeline.'

      - alert: LandfallDatabaseDown
        expr: landfall_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot write to its database'
          description: 'It admits no node and gives no state. Its log says why.'

      - alert: LandfallControllerAbsent
        expr: absent(landfall_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'No controller is being scraped'
          description: 'None of the other alerts can fire.'

      - alert: LandfallWebhookFailing
        expr: increase(landfall_webhook_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot send alerts to its webhook'
          description: 'Its log says why. Each alert is kept for a day.'
