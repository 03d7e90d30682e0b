# shellcheck shell=bash disable=SC2154
# Runs in the lab: what the sidecar takes on an idle node, and with eight steps on eight busy GPUs. The host's sensors
# and the archive are on.
eight_gpus
simulate_host rapl acpi
install -d -o archivist /run/lab/archive
bill_by node '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"'
start_sidecar
cluster_up
missed=0

# of_gpus COUNT adds up one of the simulator's counts.
of_gpus() { for name in $(gpusim list); do gpusim get "$name" "$1"; done | awk '{ sum += $1 } END { printf "%.0f", sum }'; }

# used prints the CPU time in ns and the wake-ups of the sidecar with its archive's worker, and then the library's.
used() {
	local pid
	for pid in "${sidecar[n1]}" $(pgrep -P "${sidecar[n1]}"); do cat /proc/"$pid"/task/*/schedstat; done |
		awk '{ ns += $1; wakes += $3 } END { printf "%.0f %.0f ", ns, wakes }'
	echo "$(of_gpus waits_cpu_ns) $(of_gpus waits)"
}

mebibytes() { calc "$(sidecar_status "$1") / 1024"; }

# measure WHAT leaves the figures outside the vendor's library in $percent and $wakes.
measure() {
	local before after
	read -ra before <<<"$(used)"
	sleep 60
	read -ra after <<<"$(used)"
	rate() { calc "(${after[$1]} - ${before[$1]}) / 60"; }
	percent=$(calc "($(rate 0) - $(rate 2)) / 1e7") wakes=$(calc "$(rate 1) - $(rate 3)")
	printf 'COST The sidecar, %s: %.3f%% of a core and %.0f wake-ups a second, and in the library %.3f%% and %.0f more.\n' \
		"$1" "$percent" "$wakes" "$(calc "$(rate 2) / 1e7")" "$(rate 3)"
	printf 'COST It has %.1f MiB resident, of which %.1f MiB is its own data, and has had at most %.1f MiB.\n' \
		"$(mebibytes VmRSS)" "$(mebibytes RssAnon)" "$(mebibytes VmHWM)"
}

# measure_without_waits WHAT shows how much of the cost comes with calls that block. It has no target.
measure_without_waits() {
	local name
	for name in $(gpusim list); do gpusim set "$name" latency=-1; done
	measure "$1, whose calls take no time"
	for name in $(gpusim list); do gpusim set "$name" latency=0; done
}

eventually status '.host.node_watts > 0'
sleep 60 # it learns when each counter ticks
measure 'on an idle node'
at_most "$percent" 0.02 || missed=1
at_most "$wakes" 2 || missed=1
measure_without_waits 'with 8 idle GPUs'

for _ in {1..8}; do srun --gres=gpu:1 gpusim burn 300 1000 & done
eventually status '(.steps | length) == 16'
sleep 40 # new steps are read closely for a while
measure 'with 8 steps on 8 GPUs'
at_most "$percent" 0.05 || missed=1
at_most "$(mebibytes VmRSS)" 16 || missed=1
measure_without_waits 'with 8 steps on 8 GPUs'
awk '$1 == "RssAnon:" { printf "COST The archive has a worker with %.1f MiB of its own data.\n", $2 / 1024 }' \
	"/proc/$(pgrep -P "${sidecar[n1]}")/status"
equal $missed 0
