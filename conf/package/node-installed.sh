#!/bin/sh
# Runs after an install or an upgrade. dpkg passes "configure" and any old version, and rpm a count.
set -e
command -v systemctl >/dev/null || exit 0
first=no
if [ "$1" = 1 ] || { [ "$1" = configure ] && [ -z "$2" ]; }; then
	first=yes
	systemctl enable stepwatt
fi
[ -d /run/systemd/system ] || exit 0 # an image is being built
systemctl daemon-reload
if [ $first = yes ]; then action=restart; else action=try-restart; fi
systemctl $action stepwatt || echo "stepwatt did not start: see journalctl -u stepwatt" >&2
