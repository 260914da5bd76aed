# Prometheus alert rules for a scrape job named "robustgd". Test them with: promtool test rules rules_test.yml
groups:
  # The daemon has already damped these, so they fire at once.
  - name: robustgd-alerts
    rules:
      - alert: RobustgdBudgetExceeded
        expr: robustgd_alert_active{event="budget_exceeded"} == 1
        labels: {severity: critical}
        annotations:
          summary: "Corruption of {{ $labels.model }} has exceeded its budget."
          runbook: docs/alerts.md#budget_exceeded
      - alert: RobustgdDiverging
        expr: robustgd_alert_active{event="diverging"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The gradients of {{ $labels.model }} keep growing."
          runbook: docs/alerts.md#diverging
      - alert: RobustgdStepRejected
        expr: robustgd_alert_active{event="step_rejected"} == 1
        labels: {severity: critical}
        annotations:
          summary: "Steps of {{ $labels.model }} are being discarded."
          runbook: docs/alerts.md#step_rejected
      - alert: RobustgdStateWriteFailed
        expr: robustgd_alert_active{event="state_write_failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The state of {{ $labels.model }} cannot be written, so it does not train."
          runbook: docs/alerts.md#state_write_failed
      - alert: RobustgdBudgetWarning
        expr: robustgd_alert_active{event="budget_warning"} == 1
        labels: {severity: warning}
        annotations:
          summary: "Corruption of {{ $labels.model }} is nearing its budget."
          runbook: docs/alerts.md#budget_warning
      - alert: RobustgdClientSuspect
        expr: robustgd_alert_active{event="client_suspect"} == 1
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.model }} is suspect.{{ range printf `robustgd_alert_clients{event='client_suspect',model=%q,instance=%q,clients!=''}` $labels.model $labels.instance | query }} Of {{ .Value }}: {{ .Labels.clients }}.{{ end }}"
          runbook: docs/alerts.md#client_suspect
      - alert: RobustgdClientQuarantined
        expr: robustgd_alert_active{event="client_quarantined"} == 1
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.model }} is in quarantine.{{ range printf `robustgd_alert_clients{event='client_quarantined',model=%q,instance=%q,clients!=''}` $labels.model $labels.instance | query }} Of {{ .Value }}: {{ .Labels.clients }}.{{ end }}"
          runbook: docs/alerts.md#client_quarantined
      - alert: RobustgdClientIgnored
        expr: robustgd_alert_active{event="client_ignored"} == 1
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.model }} works, but is not being counted.{{ range printf `robustgd_alert_clients{event='client_ignored',model=%q,instance=%q,clients!=''}` $labels.model $labels.instance | query }} Of {{ .Value }}: {{ .Labels.clients }}.{{ end }}"
          runbook: docs/alerts.md#client_ignored
      - alert: RobustgdClientLeftOut
        expr: robustgd_alert_active{event="client_left_out"} == 1
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.model }} is always too late, so its data is not learnt.{{ range printf `robustgd_alert_clients{event='client_left_out',model=%q,instance=%q,clients!=''}` $labels.model $labels.instance | query }} Of {{ .Value }}: {{ .Labels.clients }}.{{ end }}"
          runbook: docs/alerts.md#client_left_out
      - alert: RobustgdClientsSilent
        expr: robustgd_alert_active{event="clients_silent"} == 1
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.model }} have gone quiet.{{ range printf `robustgd_alert_clients{event='clients_silent',model=%q,instance=%q,clients!=''}` $labels.model $labels.instance | query }} Of {{ .Value }}: {{ .Labels.clients }}.{{ end }}"
          runbook: docs/alerts.md#clients_silent
      - alert: RobustgdRoundStalled
        expr: robustgd_alert_active{event="round_stalled"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has too few clients to close a round."
          runbook: docs/alerts.md#round_stalled
      - alert: RobustgdUplinkLost
        expr: robustgd_alert_active{event="uplink_lost"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The gateway of {{ $labels.model }} cannot work with its upstream."
          runbook: docs/alerts.md#uplink_lost
      - alert: RobustgdGatewayQuarantined
        expr: robustgd_alert_active{event="gateway_quarantined"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The gateway of {{ $labels.model }} is quarantined by its upstream."
          runbook: docs/alerts.md#gateway_quarantined
      - alert: RobustgdCertificateExpiring
        expr: robustgd_alert_active{event="certificate_expiring"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The certificate that serves {{ $labels.model }} has under three weeks left."
          runbook: docs/alerts.md#certificate_expiring
      - alert: RobustgdCertificateExpired
        expr: robustgd_alert_active{event="certificate_expired"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The certificate that serves {{ $labels.model }} has expired, so new connections fail."
          runbook: docs/alerts.md#certificate_expired
      - alert: RobustgdTrainingPaused
        expr: robustgd_alert_active{event="training_paused"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has been paused for half an hour."
          runbook: docs/alerts.md#training_paused

  # What the daemon cannot, or does not, raise an alert about.
  - name: robustgd-process
    rules:
      - alert: RobustgdDown
        expr: up{job="robustgd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "robustgd on {{ $labels.instance }} does not answer."
          runbook: docs/monitoring.md#alert-rules
      - alert: RobustgdMissing
        expr: absent(up{job="robustgd"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus has no job named robustgd."
          runbook: docs/monitoring.md#alert-rules
      - alert: RobustgdRestarting
        expr: changes(process_start_time_seconds{job="robustgd"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "robustgd on {{ $labels.instance }} keeps restarting."
          runbook: docs/monitoring.md#alert-rules
      - alert: RobustgdLoopStuck
        expr: robustgd_loop_busy_seconds > 120
        labels: {severity: critical}
        annotations:
          summary: "A step or a save of {{ $labels.model }} does not end."
          runbook: docs/monitoring.md#alert-rules
      - alert: RobustgdNATSDown
        expr: robustgd_nats_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "robustgd on {{ $labels.instance }} has no connection to NATS."
          runbook: docs/monitoring.md#alert-rules
      - alert: RobustgdCannotLead
        expr: increase(robustgd_lead_failures_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "robustgd on {{ $labels.instance }} cannot lead a model, which may not be training."
          runbook: docs/monitoring.md#alert-rules
      - alert: RobustgdNotifyStuck
        expr: robustgd_notify_waiting > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Alerts of {{ $labels.model }} are not reaching the hook."
          runbook: docs/monitoring.md#alert-rules
      - alert: RobustgdDroppingMessages
        expr: increase(robustgd_nats_dropped_messages_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "robustgd on {{ $labels.instance }} falls behind, and loses messages."
          runbook: docs/monitoring.md#alert-rules
      - alert: RobustgdInvalidGradients
        expr: |
          sum without (code) (increase(robustgd_refusals_total{code=~"malformed|wrong_size|non_finite|too_large"}[1h]))
            > 0.1 * increase(robustgd_gradients_total[1h])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} refuses more than one invalid message for every ten gradients."
          runbook: docs/monitoring.md#alert-rules
