# shellcheck shell=bash
# Power limits, as the simulated GPUs have them. Nothing here asks the sidecar.

# power LINE... enables the [power] section, with those lines.
power() { configure '[power]' 'enabled = true' "$@"; }

# controls limit|ceiling [NODE] prints each GPU's, in the order of their names: 250/250/400/400.
controls() {
	local name
	for name in $(on "${2:-n1}" gpusim list | sort); do on "${2:-n1}" gpusim get "$name" "$1"; done | paste -sd /
}

# limits_are WATTS/... [NODE] checks them now, and limits_become waits for them.
limits_are() { gives "$1" controls limit "${2:-n1}"; }
limits_become() { eventually limits_are "$@"; }

# writes prints what has been sent to n1's drivers since forget_writes, as GPU CONTROL VALUE OUTCOME SUM.
forgotten_writes=0
forget_writes() { forgotten_writes=$(gpusim writes | wc -l); }
writes() { gpusim writes | awk -v old="$forgotten_writes" 'NR > old && $6 == "driver" { print $2, $3, $4, $5, $7 }'; }

# sums_within WATTS checks the sum of the limits after each of those writes.
sums_within() { writes | awk -v most="$1" '$5 > most { print "past " most " W: " $0; past = 1 } END { exit past }'; }
