# A whole Alertmanager config that sends robustgd's alerts to a Slack-style hook, one message for each model.
route:
  receiver: people
  group_by: [instance, model]
  group_wait: 30s
  repeat_interval: 12h

receivers:
  - name: people
    slack_configs:
      - api_url_file: /etc/prometheus/hook.url
        send_resolved: true
        title: "{{ .Status }}: robustgd {{ .CommonLabels.model }} on {{ .CommonLabels.instance }}"
        text: |-
          {{ range .Alerts }}[{{ .Status }}] {{ .Annotations.summary }} See {{ .Annotations.runbook }}
          {{ end }}

inhibit_rules:
  - source_matchers: [alertname = RobustgdBudgetExceeded]
    target_matchers: [alertname = RobustgdBudgetWarning]
    equal: [instance, model]
