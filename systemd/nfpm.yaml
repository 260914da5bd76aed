# build.sh runs this from the top of the repository, and sets the variables.
name: robustgd
version: ${VERSION}
release: "1"
arch: ${ARCH}
section: science
priority: optional
maintainer: robustgd maintainers
description: |
  daemon that trains a model from untrusted gradients
  Clients send gradients over HTTP, NATS or MQTT. The daemon aggregates them robustly,
  publishes the new parameters, and raises an alert when the evidence of
  corruption passes a budget.
umask: 0o022

contents:
  - {src: "${STAGE}/robustgd", dst: /usr/bin/robustgd, expand: true, file_info: {mode: 0o755}}
  - {src: systemd/robustgd.toml, dst: /etc/robustgd/robustgd.toml, type: config|noreplace, file_info: {mode: 0o644}}
  - {src: systemd/robustgd.service, dst: /usr/lib/systemd/system/robustgd.service, file_info: {mode: 0o644}}
  - {src: systemd/sysusers.conf, dst: /usr/lib/sysusers.d/robustgd.conf, file_info: {mode: 0o644}}
  - {src: docs/*.md, dst: /usr/share/doc/robustgd/, file_info: {mode: 0o644}}
  - {src: "${STAGE}/out/NOTICES", dst: /usr/share/doc/robustgd/NOTICES, expand: true, file_info: {mode: 0o644}}
  - {src: systemd/nats-cluster.conf, dst: /usr/share/robustgd/nats-cluster.conf, file_info: {mode: 0o644}}
  - {src: monitoring/alertmanager.yml, dst: /usr/share/robustgd/monitoring/alertmanager.yml, file_info: {mode: 0o644}}
  - {src: monitoring/grafana.json, dst: /usr/share/robustgd/monitoring/grafana.json, file_info: {mode: 0o644}}
  - {src: monitoring/prometheus.yml, dst: /usr/share/robustgd/monitoring/prometheus.yml, file_info: {mode: 0o644}}
  - {src: monitoring/robustgd.rules.yml, dst: /usr/share/robustgd/monitoring/robustgd.rules.yml, file_info: {mode: 0o644}}
  - {src: "${STAGE}/bash", dst: /usr/share/bash-completion/completions/robustgd, expand: true}
  - {src: "${STAGE}/fish", dst: /usr/share/fish/vendor_completions.d/robustgd.fish, expand: true}
  - {src: "${STAGE}/zsh", dst: /usr/share/zsh/vendor-completions/_robustgd, expand: true, packager: deb}
  - {src: "${STAGE}/zsh", dst: /usr/share/zsh/site-functions/_robustgd, expand: true, packager: rpm}
  - {dst: /etc/robustgd, type: dir, packager: rpm} # the install script closes it to others, once its group exists
  - {dst: /usr/share/doc/robustgd, type: dir, packager: rpm}
  - {dst: /usr/share/robustgd, type: dir, packager: rpm}
  - {dst: /usr/share/robustgd/monitoring, type: dir, packager: rpm}

overrides:
  deb:
    depends: [init-system-helpers]
    scripts: {postinstall: systemd/deb/postinst, preremove: systemd/deb/prerm, postremove: systemd/deb/postrm}
  rpm:
    scripts: {postinstall: systemd/rpm/post, preremove: systemd/rpm/preun}
rpm:
  buildhost: localhost
