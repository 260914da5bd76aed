# A whole Prometheus config for one daemon on the same machine.
rule_files: [robustgd.rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: robustgd
    scrape_interval: 15s
    params: {clients: ["true"]}  # so that the alerts name clients
    static_configs:
      - targets: ["127.0.0.1:9642"]
    # For a daemon with "login = true", or on another machine:
    # basic_auth: {username: prometheus, password_file: robustgd.password}
    # The latter also needs:
    # scheme: https
    # tls_config: {ca_file: ca.pem}
