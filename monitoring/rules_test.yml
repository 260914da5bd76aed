rule_files: [robustgd.rules.yml]
evaluation_interval: 1m

tests:
  - name: each of the daemon's alerts fires from its event until it clears
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'robustgd_alert_active{model="m", event="budget_exceeded"}', values: 0x1 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="diverging"}', values: 0x3 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="step_rejected"}', values: 0x5 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="state_write_failed"}', values: 0x7 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="budget_warning"}', values: 0x9 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="client_suspect"}', values: 0x11 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="client_quarantined"}', values: 0x13 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="client_left_out"}', values: 0x15 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="round_stalled"}', values: 0x17 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="client_ignored"}', values: 0x21 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="clients_silent"}', values: 0x23 1 0x60}
    promql_expr_test:
      - expr: &firing count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="RobustgdBudgetExceeded", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="RobustgdDiverging", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="RobustgdStepRejected", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="RobustgdStateWriteFailed", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RobustgdBudgetWarning", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="RobustgdClientSuspect", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="RobustgdClientQuarantined", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="RobustgdClientLeftOut", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="RobustgdRoundStalled", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="RobustgdClientIgnored", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 24m
        exp_samples:
          - {labels: '{alertname="RobustgdClientsSilent", severity="warning"}', value: 1}
    alert_rule_test:
      - alertname: RobustgdBudgetExceeded
        eval_time: 2m
        exp_alerts:
          - exp_labels: {model: m, event: budget_exceeded, severity: critical}
            exp_annotations:
              summary: Corruption of m has exceeded its budget.
              runbook: docs/alerts.md#budget_exceeded

  - name: a gateway's alerts fire
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x10}
      - {series: 'robustgd_alert_active{model="m", event="uplink_lost"}', values: 1x10}
      - {series: 'robustgd_alert_active{model="m", event="gateway_quarantined"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="RobustgdUplinkLost", severity="warning"}', value: 1}
          - {labels: '{alertname="RobustgdGatewayQuarantined", severity="warning"}', value: 1}

  - name: a certificate runs out
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'robustgd_alert_active{model="m", event="certificate_expiring"}', values: 0 1 0x60}
      - {series: 'robustgd_alert_active{model="m", event="certificate_expired"}', values: 0 0 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="RobustgdCertificateExpiring", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="RobustgdCertificateExpired", severity="critical"}', value: 1}

  - name: a short pause is no news
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'robustgd_alert_active{model="m", event="training_paused"}', values: 1x20 0 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 50m
        exp_samples: []
      - expr: *firing
        eval_time: 53m
        exp_samples:
          - {labels: '{alertname="RobustgdTrainingPaused", severity="warning"}', value: 1}

  - name: one restart is no news, and an outage is
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x4 0 1x5 0x10}
      - {series: 'process_start_time_seconds{job="robustgd", instance="gw"}', values: 100x4 _ 400x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RobustgdDown", severity="critical"}', value: 1}

  - name: a crash loop
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'process_start_time_seconds{job="robustgd", instance="gw"}', values: 1 2 3 4x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="RobustgdRestarting", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 35m
        exp_samples: []

  - name: a job under another name
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="RobustgdMissing", severity="warning"}', value: 1}

  - name: a long step is not a stuck loop
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'robustgd_loop_busy_seconds{model="m"}', values: 0 40 0 60 120 180}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="RobustgdLoopStuck", severity="critical"}', value: 1}

  - name: a reconnect is not an outage
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'robustgd_nats_up', values: 1 0 1 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="RobustgdNATSDown", severity="critical"}', value: 1}

  - name: a model that cannot be led is reported though the daemon looks well
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'robustgd_lead_failures_total', values: 0x5 6+6x4 30x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="RobustgdCannotLead", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: []

  - name: dropped messages count only while they are new
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'robustgd_nats_dropped_messages_total', values: 0x5 9x30 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="RobustgdDroppingMessages", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: []

  - name: invalid gradients count against the valid ones of the same model, and late ones do not count
    interval: 1m
    input_series:
      - {series: 'up{job="robustgd", instance="gw"}', values: 1x120}
      - {series: 'robustgd_gradients_total{model="m"}', values: 0+100x120}
      - {series: 'robustgd_refusals_total{model="m", code="stale"}', values: 0+500x120}
      - {series: 'robustgd_refusals_total{model="m", code="malformed"}', values: 0+5x120}
      - {series: 'robustgd_gradients_total{model="broken"}', values: 0x120}
      - {series: 'robustgd_refusals_total{model="broken", code="wrong_size"}', values: 0x60 1+1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: []
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="RobustgdInvalidGradients", severity="warning"}', value: 1}
