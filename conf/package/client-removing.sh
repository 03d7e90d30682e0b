#!/bin/sh
# For rpm, which goes on to erase the command even when a package that needs it has refused to go.
[ "$1" = 0 ] && [ "${STEPWATT_FORCE_REMOVAL:-}" != yes ] || exit 0
exec /usr/bin/stepwatt check-removal '' ''
