apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pushka
spec:
  groups:
    - name: pushka
      rules:
        - alert: PushkaFallingBehind
          expr: max by (namespace, group, subscription) (pushka_oldest_record_age_seconds) > 300
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.group }} is working on records that are {{ $value | humanizeDuration }} old"
            description: pushka lag names the partition and its owner; pushka status on that pod gives the cause.
        - alert: PushkaNotProgressing
          expr: |
            sum by (namespace, group, subscription) (pushka_lag) > 0
            unless sum by (namespace, group, subscription) (rate(pushka_deliveries_total{verdict="ack"}[10m])) > 0
            unless sum by (namespace, group, subscription) (rate(pushka_skipped_total[10m])) > 0
            unless sum by (namespace, group, subscription) (rate(pushka_forwarded_total[10m])) > 0
            unless max by (namespace, group, subscription) (pushka_paused) == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.group }} has lag, and its app has acked nothing for ten minutes"
            description: pushka status gives the cause.
        - alert: PushkaAppDown
          expr: pushka_app_up == 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "The app in {{ $labels.pod }} is down or failing"
            description: Records wait in Kafka. pushka status on that pod has the last answer.
        - alert: PushkaKafkaUnreachable
          expr: pushka_kafka_up == 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.pod }} cannot reach Kafka"
            description: pushka check on that pod names the cause.
        - alert: PushkaNotReady
          expr: pushka_ready == 0
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.pod }} is not ready to deliver for {{ $labels.group }}"
            description: A group with no members reports no lag. pushka status on that pod gives the cause.
        - alert: PushkaDeadLetters
          expr: sum by (namespace, group, subscription, cause) (increase(pushka_dead_letters_total{cause!="held"}[15m])) > 0
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.group }} has new dead letters ({{ $labels.cause }})"
            description: pushka dlq list --since 1h has the reasons; pushka dlq redrive sends them again.
        - alert: PushkaKeysHeld
          expr: sum by (namespace, group, subscription) (pushka_held_keys) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.group }} has {{ $value }} held keys, whose records do not reach the app"
            description: They show no lag. pushka status on their pod gives the reason and the command; pushka dlq list --pending has them all.
        - alert: PushkaKeysNotHealing
          expr: |
            sum by (namespace, group, subscription) (pushka_held_keys{state="operator"}) > 0
            or max by (namespace, group, subscription) (pushka_oldest_held_key_age_seconds) > 3600
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.group }} has keys that wait for an operator, or that have been held for an hour"
            description: Fix the app and run pushka dlq redrive, or give the first letter up with pushka dlq discard.
        - alert: PushkaCannotProduce
          expr: |
            sum by (namespace, group, subscription) (pushka_held{state="diverting"}) > 0
            unless sum by (namespace, group, subscription) (rate(pushka_dead_letters_total[5m])) > 0
            unless sum by (namespace, group, subscription) (rate(pushka_forwarded_total[5m])) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.group }} cannot write its dead letters or forwards"
            description: Their keys wait. The sidecar's log has the broker's refusal.
        - alert: PushkaRetentionNear
          # By time, the oldest unfinished record has used half of its topic's retention. By size, or where the
          # retention may not be read, it is in the older half of the log, whose start would reach it within six hours.
          expr: |
            max by (namespace, group, subscription, topic) (
              pushka_oldest_record_age_seconds / (pushka_retention_seconds > 0) > 0.5
              or (
                predict_linear(pushka_retention_margin[1h], 6 * 3600) < 0
                and pushka_lag > pushka_retention_margin
              )
            )
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: "Retention is nearing records of {{ $labels.topic }} that {{ $labels.group }} has not finished"
            description: Raise the topic's retention now. pushka status on the partition's owner says what the records wait for.
        - alert: PushkaRecordsExpired
          expr: sum by (namespace, group, subscription) (increase(pushka_expired_total[1h])) > 0
          labels:
            severity: critical
          annotations:
            summary: "Retention removed records before {{ $labels.group }} read them"
            description: The sidecar's log has the offsets. Raise the topic's retention.
        - alert: PushkaRebalancing
          expr: max by (namespace, group, subscription) (increase(pushka_rebalances_total[10m])) > 10
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.group }} keeps rebalancing"
            description: Look for pods that restart, and for an autoscaler that swings.
        - alert: PushkaLeftPaused
          expr: max by (namespace, group, subscription) (pushka_paused) == 1
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.group }} has been paused for an hour"
            description: Run pushka resume before the topic's retention passes the group.
        - alert: PushkaUnscraped
          expr: up{container="pushka"} == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "The sidecar in {{ $labels.pod }} does not answer scrapes"
            description: The other alerts cannot see it. Look at its log, and at network policies.
