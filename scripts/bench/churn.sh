# shellcheck shell=bash disable=SC2154
# Runs in the lab: many steps, of which none may be lost or leave anything behind; and then `show` among them.
eight_gpus
configure '[state]' 'keep_megabytes = 1024'
start_sidecar
cluster_up

# stored COUNT fails if a record is lost. It must not be called inside $(), where a failure would go unnoticed.
stored() {
	eventually status ".steps == [] and .store.records_stored == $1"
	sleep 1
}

# footprint is the sidecar's own memory in KiB, its threads and its descriptors.
footprint() {
	echo "$(sidecar_status RssAnon) $(sidecar_status Threads) $(find /proc/"${sidecar[n1]}"/fd -mindepth 1 | wc -l)"
}

# stays_flat WHAT BEFORE AFTER
stays_flat() {
	local -a before after
	read -ra before <<<"$2"
	read -ra after <<<"$3"
	echo "COST $1, none lost: from $((before[0] / 1024)) to $((after[0] / 1024)) MiB, ${before[1]} to ${after[1]} threads, ${before[2]} to ${after[2]} descriptors."
	at_most "${after[0]}" $((before[0] * 3 / 2))
	at_most "${after[1]}" $((before[1] + 4))
	equal "${after[2]}" "${before[2]}"
}

sruns() { sbatch --gres=gpu:1 --wait --wrap "for i in \$(seq $1); do srun true || exit; done"; }
sruns 100
stored 103
warm=$(footprint)
sruns 1000
stored 1106
stays_flat '1,000 steps through srun' "$warm" "$(footprint)"
equal "$(stepwatt show 2 --json | jq 'map(select(.interrupted | not)) | length')" 1003
eventually gives 1003 eval 'sacct -nP -j 2 -o State | grep -c COMPLETED'

for minor in {0..7}; do gpusim set nvidia"$minor" latency=-1; done
stepload churn 1000 5000
stored 11106
warm=$(footprint)
stepload churn 6000 20000
stored 51106
stays_flat '20,000 steps through the socket' "$warm" "$(footprint)"

stepload churn 26000 75000
stored 201106
for job in $(seq 1000 5000 100000); do
	timed stepwatt show "$job" >/dev/null
	calc "1000 * $took" >>ms
done
printf 'COST show, with 100,000 steps stored, of 20: median %.0f ms, worst %.0f ms.\n' "$(sort -g ms | sed -n 10p)" "$(sort -g ms | tail -n 1)"
at_most "$(sort -g ms | tail -n 1)" 50
