# A job that holds the whole node pays what its meter shows, and every command tells of it.
# only on: 24.11
four_gpus nvidia
conf AcctGatherNodeFreq=1
mkdir /run/lab/archive && chown archivist /run/lab/archive
bill_by node '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"'
simulate_host rapl acpi near-wrap
start_sidecar
cluster_up
eventually status '.host.node_watts'

say "a minute of steady load, with a RAPL wrap and a kill in it"
srun --exclusive --gres=gpu:4 --stepwatt=summary gpusim burn 150 60 2>out &
burning 1.0
sleep 6 # the meter, which gives only watts, now shows the load, but the state file is from before it
stop_sidecar KILL
hostsim wrap
start_sidecar
eventually step_runs 1.0

say "meanwhile, the node's watts are the whole node's"
shows_meter() { near "$(eval "$1")" "$(hostsim watts node)" 5; }
eventually shows_meter 'node_field CurrentWatts'
eventually shows_meter 'status .host.node_watts'
equal "$(status '[.host.sources[] | select(.used) | "\(.kind):\(.source)"] | sort | join(" ")')" \
	'cpu:rapl cpu:rapl dram:rapl dram:rapl node:acpi'
stepwatt status | grep 'The whole node draws 1,[0-9]* W.*(basis node)'
stepwatt doctor | tee said
grep '^ok  *node meter .*acpi' said
grep 'psys  *not used' said
curl -sf --unix-socket /run/stepwatt/status.sock http://stepwatt/metrics >scraped
promtool check metrics <scraped
grep -Fx 'stepwatt_energy_basis{basis="node"} 1' scraped
grep '^stepwatt_job_host_energy_joules_total{jobid="1",.*part="cpu".*} [1-9]' scraped
as user1 stepwatt status --json | jq -e '.host.parts[0].watts >= 90'

wait $!
for row in 1 1.0; do
	billed=$(charged $row) metered=$(host_truth meter $row)
	echo "$row: $billed J, meter $metered J, truth $(host_truth node $row) J"
	near "$billed" "$metered" 1
done
on_basis node 1 1.extern 1.0
accounts_for "$(record 1.0 .gpu_joules)" 1.0
near "$(part 1 cpu .joules)" "$(host_truth cpu 1)" 0.5 200
near "$(part 1 dram .joules)" "$(host_truth dram 1)" 0.5 20
record 1 '.host | .whole_node and all(.parts[]; .gap_seconds == 0 and (.doubtful | not))'

say "the summary, show and report"
cat out
total=$(sed -n 's/^stepwatt: total energy: .* (\([0-9,]*\) J).*/\1/p' out | tr -d ,)
between "$total" "0.98 * $(charged 1.0)" "1.002 * $(charged 1.0)" # it may be printed before the step's last read
grep 'in sacct: the total (basis node)' out
as user1 stepwatt show 1 | grep 'Host energy:'
as user1 stepwatt show 1 --explain | grep "^sacct has $(charged 1), which agrees"
all_archived
stepwatt report -S now-1hour --by job --json | jq -e --argjson billed "$(charged 1)" \
	'.rows[0] | .basis == "node" and .joules == $billed and (.gpu_joules + .host_joules - $billed | fabs) <= 1'
