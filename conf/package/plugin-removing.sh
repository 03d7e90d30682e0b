#!/bin/sh
# Stops a removal, but not an upgrade, while Slurm could not start without the plugin.
[ "$1" = remove ] || [ "$1" = 0 ] || exit 0
[ "${STEPWATT_FORCE_REMOVAL:-}" != yes ] && [ -x /usr/bin/stepwatt ] || exit 0
# shellcheck disable=SC2016 # scripts/package.sh fills them in
/usr/bin/stepwatt check-removal '${PLUGIN_DIR}' '${SLURM_PREFIX}' && exit 0
echo "If Slurm has moved to another prefix, or to remove it anyway, set STEPWATT_FORCE_REMOVAL=yes." >&2
exit 1
