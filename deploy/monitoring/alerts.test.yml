# For `promtool test rules`. In each case the alert must fire for the instance "ill" and for no other.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="moorline",instance="ill"}', values: 0x30}
      - {series: 'up{job="moorline",instance="well"}', values: 1x30}
    alert_rule_test:
      - alertname: MoorlineDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, severity: critical}
            exp_annotations: {summary: "ill does not answer scrapes."}

  - interval: 1m
    input_series:
      - {series: 'moorline_store_breaker{job="moorline",instance="ill"}', values: 1x30}
      - {series: 'moorline_store_breaker{job="moorline",instance="well"}', values: 0x28 1 0}
    alert_rule_test:
      - alertname: MoorlineStoreAway
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, severity: critical}
            exp_annotations: {summary: "ill takes no new work, because its store is slow or failing."}

  - interval: 1m
    input_series:
      - {series: 'moorline_publishes_total{job="moorline",instance="ill",outcome="storage_full"}', values: 0x28 1 1}
      - {series: 'moorline_publishes_total{job="moorline",instance="ill",outcome="stored"}', values: 0+9x30}
      - {series: 'moorline_publishes_total{job="moorline",instance="well",outcome="storage_full"}', values: 7x30}
      - {series: 'moorline_publishes_total{job="moorline",instance="well",outcome="stored"}', values: 0+9x30}
    alert_rule_test:
      - alertname: MoorlineStorageFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, outcome: storage_full, severity: critical}
            exp_annotations: {summary: "ill refuses publishes. Free some disk, or shorten retention."}

  - interval: 1m
    input_series:
      - {series: 'moorline_commit_seconds_bucket{job="moorline",instance="ill",le="0.5"}', values: 0+950x30}
      - {series: 'moorline_commit_seconds_bucket{job="moorline",instance="ill",le="1.0"}', values: 0+1000x30}
      - {series: 'moorline_commit_seconds_bucket{job="moorline",instance="ill",le="+Inf"}', values: 0+1000x30}
      - {series: 'moorline_commit_seconds_bucket{job="moorline",instance="well",le="0.5"}', values: 0+995x30}
      - {series: 'moorline_commit_seconds_bucket{job="moorline",instance="well",le="1.0"}', values: 0+1000x30}
      - {series: 'moorline_commit_seconds_bucket{job="moorline",instance="well",le="+Inf"}', values: 0+1000x30}
    alert_rule_test:
      - alertname: MoorlineSlowCommits
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, severity: warning}
            exp_annotations: {summary: "One commit in a hundred on ill takes over half a second."}

  - interval: 1m
    input_series:
      - {series: 'moorline_connections_shed_total{job="moorline",instance="ill"}', values: 0+5x30}
      - {series: 'moorline_connections_shed_total{job="moorline",instance="well"}', values: 0x26 5000x3}
    alert_rule_test:
      - alertname: MoorlineShedding
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, severity: warning}
            exp_annotations: {summary: "ill keeps turning connections away for load."}

  - interval: 1m
    input_series:
      - {series: 'moorline_connections{job="moorline",instance="ill",state="active"}', values: 950x30}
      - {series: 'moorline_connections{job="moorline",instance="ill",state="draining"}', values: 100x30}
      - {series: 'moorline_connection_limit{job="moorline",instance="ill"}', values: 1000x30}
      - {series: 'moorline_connections{job="moorline",instance="well",state="active"}', values: 850x30}
      - {series: 'moorline_connections{job="moorline",instance="well",state="draining"}', values: 100x30}
      - {series: 'moorline_connection_limit{job="moorline",instance="well"}', values: 1000x30}
    alert_rule_test:
      - alertname: MoorlineNearConnectionLimit
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, severity: warning}
            exp_annotations: {summary: "ill is at 95% of its connection cap."}

  - interval: 1m
    input_series:
      - {series: 'process_open_fds{job="moorline",instance="ill"}', values: 980x30}
      - {series: 'process_max_fds{job="moorline",instance="ill"}', values: 1000x30}
      - {series: 'moorline_build_info{job="moorline",instance="ill",version="1"}', values: 1x30}
      - {series: 'process_open_fds{job="moorline",instance="well"}', values: 900x30}
      - {series: 'process_max_fds{job="moorline",instance="well"}', values: 1000x30}
      - {series: 'moorline_build_info{job="moorline",instance="well",version="1"}', values: 1x30}
      - {series: 'process_open_fds{job="other",instance="other"}', values: 980x30}
      - {series: 'process_max_fds{job="other",instance="other"}', values: 1000x30}
    alert_rule_test:
      - alertname: MoorlineNearDescriptorLimit
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, severity: warning}
            exp_annotations: {summary: "ill uses 98% of its open-file limit."}

  - interval: 1m
    input_series:
      - {series: 'moorline_closes_total{job="moorline",instance="ill",cause="denied"}', values: 0+600x30}
      - {series: 'moorline_closes_total{job="moorline",instance="ill",cause="hangup"}', values: 0+900x30}
      - {series: 'moorline_sessions_opened_total{job="moorline",instance="ill"}', values: 0+50x30}
      - {series: 'moorline_sessions_resumed_total{job="moorline",instance="ill"}', values: 0+50x30}
      - {series: 'moorline_closes_total{job="moorline",instance="well",cause="denied"}', values: 0+60x30}
      - {series: 'moorline_closes_total{job="moorline",instance="well",cause="hangup"}', values: 0+900x30}
      - {series: 'moorline_sessions_opened_total{job="moorline",instance="well"}', values: 0+50x30}
      - {series: 'moorline_sessions_resumed_total{job="moorline",instance="well"}', values: 0+50x30}
    alert_rule_test:
      - alertname: MoorlineClientsDenied
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, severity: warning}
            exp_annotations: {summary: "ill denies more clients than it admits. Check secrets, issuers and clocks."}

  - interval: 1m
    input_series:
      - {series: 'moorline_gaps_total{job="moorline",instance="ill"}', values: 0+60x30}
      - {series: 'moorline_gaps_total{job="moorline",instance="well"}', values: 0+1x30}
    alert_rule_test:
      - alertname: MoorlineGaps
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, severity: warning}
            exp_annotations: {summary: "Readers on ill keep missing messages. Retention may be too short."}

  - interval: 1m
    input_series:
      - {series: 'moorline_webhook_breaker{job="moorline",instance="ill",webhook="shop"}', values: 0x30}
      - {series: 'moorline_webhook_failing_channels{job="moorline",instance="ill",webhook="shop"}', values: 1x30}
      - {series: 'moorline_webhook_breaker{job="moorline",instance="well",webhook="shop"}', values: 0x28 2 2}
      - {series: 'moorline_webhook_failing_channels{job="moorline",instance="well",webhook="shop"}', values: 0x30}
    alert_rule_test:
      - alertname: MoorlineWebhookFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, webhook: shop, severity: warning}
            exp_annotations: {summary: "Requests of the webhook shop fail. The log says why."}

  - interval: 1m
    input_series:
      - {series: 'moorline_webhook_lag_messages{job="moorline",instance="ill",webhook="shop"}', values: 5000x30}
      - {series: 'moorline_webhook_delivered_total{job="moorline",instance="ill",webhook="shop"}', values: 0+60x30}
      - {series: 'moorline_webhook_lag_messages{job="moorline",instance="well",webhook="shop"}', values: 5000x30}
      - {series: 'moorline_webhook_delivered_total{job="moorline",instance="well",webhook="shop"}', values: 0+6000x30}
    alert_rule_test:
      - alertname: MoorlineWebhookBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, webhook: shop, severity: warning}
            exp_annotations: {summary: "The webhook shop has over five minutes of work waiting."}

  - interval: 1m
    input_series:
      - {series: 'moorline_webhook_rejected_total{job="moorline",instance="ill",webhook="shop"}', values: 0x25 1x4}
      - {series: 'moorline_webhook_rejected_total{job="moorline",instance="well",webhook="shop"}', values: 3x30}
    alert_rule_test:
      - alertname: MoorlineDeadLetters
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, webhook: shop, severity: info}
            exp_annotations: {summary: "The webhook shop has rejected messages, which are now in $dead."}

  - interval: 1m
    input_series:
      - {series: 'moorline_tls_failures_total{job="moorline",instance="ill",port="clients",cause="unfinished"}', values: 0+300x30}
      - {series: 'moorline_tls_handshakes_total{job="moorline",instance="ill",port="clients",kind="full"}', values: 0+600x30}
      - {series: 'moorline_tls_failures_total{job="moorline",instance="well",port="clients",cause="unfinished"}', values: 0+60x30}
      - {series: 'moorline_tls_handshakes_total{job="moorline",instance="well",port="clients",kind="full"}', values: 0+600x30}
    alert_rule_test:
      - alertname: MoorlineTlsFailures
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, port: clients, severity: warning}
            exp_annotations: {summary: "Over a fifth of the TLS handshakes on ill fail."}

  - interval: 1m
    input_series:
      - {series: 'moorline_tls_certificate_expiry_timestamp_seconds{job="moorline",instance="ill",port="clients"}', values: 500000x30}
      - {series: 'moorline_tls_certificate_expiry_timestamp_seconds{job="moorline",instance="well",port="clients"}', values: 700000x30}
    alert_rule_test:
      - alertname: MoorlineCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, port: clients, severity: warning}
            exp_annotations: {summary: "The certificate of ill has less than a week left."}

  - interval: 1m
    input_series:
      - {series: 'moorline_tls_files_unusable{job="moorline",instance="ill",port="clients"}', values: 1x30}
      - {series: 'moorline_tls_files_unusable{job="moorline",instance="well",port="clients"}', values: 0x28 1 1}
    alert_rule_test:
      - alertname: MoorlineCertificateUnusable
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: moorline, instance: ill, port: clients, severity: warning}
            exp_annotations: {summary: "ill has a TLS file that cannot be used. The log says why."}
