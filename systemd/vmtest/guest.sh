#!/bin/bash
# What an operator does with the package, from install to purge. run.sh runs this as root in a virtual machine.
set -Eeuo pipefail
trap 'echo "failed at line $LINENO"; journalctl -u robustgd --no-pager -n 25' ERR
config=/etc/robustgd/robustgd.toml

step() { echo "${SECONDS}s: $1"; }
unit() { systemctl show --value -p "$1" robustgd; }
unit_has() { [ "$(unit "$1")" = "$2" ]; }
round_is() { [ "$(sudo robustgd status example --json | jq .round)" = "$1" ]; }
logged() { journalctl -u robustgd -o cat "${@:2}" | grep -F "$1" >/dev/null; }

fails() {
	if "$@" &>/dev/null; then return 1; fi
}

# override SETTING... does what "systemctl edit" does.
override() {
	mkdir -p /etc/systemd/system/robustgd.service.d
	printf '%s\n' '[Service]' "$@" >/etc/systemd/system/robustgd.service.d/override.conf
	systemctl daemon-reload
}

eventually() {
	local deadline=$((SECONDS + 180))
	until "$@"; do
		((SECONDS < deadline)) || return 1
		sleep 0.3
	done
}

# send CLIENT GRADIENT... speaks NATS by hand as the relay, and returns once the broker has taken it all.
send() {
	local line
	exec 3<>/dev/tcp/127.0.0.1/4222
	printf 'CONNECT %s\r\n' "$login" >&3
	while (($#)); do
		printf 'PUB robustgd.example.grad.%s %d\r\n%s\r\n' "$1" ${#2} "$2" >&3
		shift 2
	done
	printf 'PING\r\n' >&3
	until [[ ${line:-} == PONG* ]]; do read -r -t 180 line <&3; done
	exec 3>&-
}

# train_to ROUND plays the round before it, in which the last client lies.
train_to() {
	send a '[1,2,3]' b '[1.1,2,3]' c '[1,2.1,3]' d '[1,2,3.1]' liar '[9e9,0,0]'
	eventually round_is "$1"
}

echo '127.0.0.1 localhost' "$(cat /proc/sys/kernel/hostname)" >/etc/hosts
# A broker on 0.0.0.0 rightly warns on a machine with no address beyond loopback.
busybox ip address add 192.0.2.1/32 dev lo

step "installing enables and starts it"
dpkg -i 1.0.0-rc1.deb &>/dev/null
unit_has ActiveState active
unit_has UnitFileState enabled
[ "$(robustgd --version)" = "robustgd v1.0.0-rc1" ]
[ "$(stat -c %U "/proc/$(unit MainPID)")" = robustgd ]
grep -qF _robustgd /usr/share/bash-completion/completions/robustgd

step "it trains, and only root may ask how"
login=$(sudo robustgd client add front --role relay 2>/dev/null | jq -c '{user, pass: .password, verbose: false}')
for round in 1 2 3; do train_to $round; done
fails sudo -u nobody robustgd status
fails sudo -u nobody cat $config

step "journalctl -p warning shows the trouble alone"
eventually logged '"event":"client_suspect"' -p warning
logged '"event":"ready"'
fails logged '"event":"ready"' -p warning

step "a reload applies an edit in place, and fails on a mistake"
pid=$(unit MainPID)
printf '[notify]\nurl = "http://127.0.0.1:9/hook"\n[model.example.budget]\nscale = 1234\nexponent = 0\n' >>$config
systemctl reload robustgd
budget_is_edited() { [ "$(sudo robustgd status example --json | jq .budget)" = 1234 ]; }
eventually budget_is_edited
echo 'sclae = 1' >>$config
fails systemctl reload robustgd
eventually logged sclae -p warning
unit_has MainPID "$pid"

step "a wrong config is not restarted"
fails systemctl restart robustgd
unit_has ExecMainStatus 2
unit_has ActiveState failed
sed -i /sclae/d $config

step "root exports from the stopped daemon"
sudo robustgd export example --out stopped.json >/dev/null

step "the watchdog restarts a frozen daemon"
override RestartSec=0 WatchdogSec=15s
systemctl start robustgd
kill -STOP "$(unit MainPID)"
eventually unit_has NRestarts 1
eventually unit_has ActiveState active
logged 'Watchdog timeout'
override
systemctl restart robustgd
eventually round_is 3

step "root exports and backs up the running daemon, and leaves no file of its own"
sudo robustgd export example --out running.json >/dev/null
cmp stopped.json running.json
sudo robustgd backup --out backup >/dev/null
[ -z "$(find /var/lib/robustgd/ -user root)" ]
train_to 4

step "it stops cleanly, and starts on what root restored"
systemctl stop robustgd
unit_has Result success
sudo robustgd restore backup --force >/dev/null
systemctl start robustgd
eventually round_is 3
train_to 4

step "an upgrade keeps the state, the enrolments and the edited config"
pid=$(unit MainPID)
dpkg -i 1.0.0.deb >/dev/null
dpkg --compare-versions "$(dpkg-deb -f 1.0.0-rc1.deb Version)" lt "$(dpkg-deb -f 1.0.0.deb Version)"
fails unit_has MainPID "$pid"
eventually logged '"version":"v1.0.0"'
eventually budget_is_edited
train_to 5

step "it reads an operator's key and init file, and listens beyond loopback"
echo '[0, 0, 0]' >start.json
install -g robustgd -m 640 cert.pem key.pem start.json /etc/robustgd
sed -i -e 's/^listen = .*/listen = "0.0.0.0:4222"\ncert = "cert.pem"\nkey = "key.pem"/' -e 's/^size = .*/init = "start.json"/' \
	-e 's/^# \(mqtt\|advertise\|\[http\]\|listen\)/\1/' $config
started=$(date +@%s.%6N)
systemctl restart robustgd
eventually round_is 5
fails logged "not be resolved" --since "$started"
exec 3<>/dev/tcp/127.0.0.1/9642
printf 'GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3
grep ^process_start_time_seconds <&3 >/dev/null

step "a user that systemd makes up takes over root's files, and reads the key through another group"
systemctl stop robustgd
chown -R root: /var/lib/robustgd/*
override User=made-up SupplementaryGroups=robustgd
systemctl start robustgd
eventually round_is 5
override

step "removal stops it, and a new install goes on from the state"
dpkg -r robustgd >/dev/null
unit_has ActiveState inactive
dpkg -i 1.0.0.deb >/dev/null
eventually round_is 5

step "an upgrade leaves a disabled service alone"
systemctl disable --quiet --now robustgd
dpkg -i 1.0.0.deb &>/dev/null
unit_has ActiveState inactive
unit_has UnitFileState disabled

step "a purge takes the config and keeps the state"
dpkg -P robustgd &>/dev/null
[ ! -e $config ]
[ -s /var/lib/robustgd/admin.json ]

echo PASS
