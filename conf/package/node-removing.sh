#!/bin/sh
# Runs before a removal or an upgrade. The records in /var/lib/stepwatt stay.
[ "$1" = remove ] || [ "$1" = 0 ] || exit 0
[ ! -d /run/systemd/system ] || systemctl stop stepwatt
systemctl disable stepwatt 2>/dev/null
exit 0
