#!/bin/sh
# Runs before a removal or an upgrade. The records in /var/lib/stepwatt stay.
[ "$1" = remove ] || [ "$1" = 0 ] || exit 0
if [ "${STEPWATT_FORCE_REMOVAL:-}" != yes ] && [ -x /usr/bin/stepwatt ] && ! /usr/bin/stepwatt check-removal '' ''; then
	echo "Without the sidecar, jobs would be billed 0. To remove it anyway, set STEPWATT_FORCE_REMOVAL=yes." >&2
	exit 1
fi
[ ! -d /run/systemd/system ] || systemctl stop stepwatt

# The unit's environment may say where NVIDIA's library is.
reset_limits() (
	set -a
	for file in /etc/default/stepwatt /etc/sysconfig/stepwatt; do
		# shellcheck disable=SC1090
		[ ! -f $file ] || . $file
	done
	/usr/bin/stepwatt daemon --reset-limits
)
if [ -x /usr/bin/stepwatt ] && ! reset_limits; then
	echo "Some GPUs may keep a lowered power limit or clock until you set it again, or reboot." >&2
fi
systemctl disable stepwatt 2>/dev/null
exit 0
