# Prometheus alert rules for Moorline. alerts.test.yml has a case for each.
groups:
  - name: moorline
    rules:
      - alert: MoorlineDown
        expr: up{job=~".*moorline.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: MoorlineStoreAway
        expr: moorline_store_breaker > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no new work, because its store is slow or failing."

      - alert: MoorlineStorageFull
        expr: rate(moorline_publishes_total{outcome="storage_full"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses publishes. Free some disk, or shorten retention."

      - alert: MoorlineSlowCommits
        expr: histogram_quantile(0.99, rate(moorline_commit_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in a hundred on {{ $labels.instance }} takes over half a second."

      - alert: MoorlineShedding
        expr: rate(moorline_connections_shed_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps turning connections away for load."

      - alert: MoorlineNearConnectionLimit
        expr: sum without (state) (moorline_connections{state="active"}) / moorline_connection_limit > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of its connection cap."

      - alert: MoorlineNearDescriptorLimit
        expr: process_open_fds / process_max_fds > 0.95 and on (job, instance) moorline_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its open-file limit."

      - alert: MoorlineClientsDenied
        expr: |
          sum without (cause) (rate(moorline_closes_total{cause=~"denied|no_keys"}[5m]))
            > rate(moorline_sessions_opened_total[5m]) + rate(moorline_sessions_resumed_total[5m]) + 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} denies more clients than it admits. Check secrets, issuers and clocks."

      - alert: MoorlineGaps
        expr: rate(moorline_gaps_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Readers on {{ $labels.instance }} keep missing messages. Retention may be too short."

      - alert: MoorlineWebhookFailing
        expr: moorline_webhook_breaker > 0 or moorline_webhook_failing_channels > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests of the webhook {{ $labels.webhook }} fail. The log says why."

      - alert: MoorlineWebhookBehind
        expr: moorline_webhook_lag_messages > 1000 and moorline_webhook_lag_messages > 300 * rate(moorline_webhook_delivered_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.webhook }} has over five minutes of work waiting."

      - alert: MoorlineDeadLetters
        expr: rate(moorline_webhook_rejected_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "The webhook {{ $labels.webhook }} has rejected messages, which are now in $dead."

      - alert: MoorlineTlsFailures
        expr: |
          sum without (cause) (rate(moorline_tls_failures_total[5m]))
            > sum without (kind) (rate(moorline_tls_handshakes_total[5m])) / 4 + 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the TLS handshakes on {{ $labels.instance }} fail."

      - alert: MoorlineCertificateExpiring
        expr: moorline_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than a week left."

      - alert: MoorlineCertificateUnusable
        expr: moorline_tls_files_unusable > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a TLS file that cannot be used. The log says why."
