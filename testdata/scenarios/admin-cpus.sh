# The sidecar keeps to the CPUs that the site names, or to slurmd's.
# only on: 24.11 26.05
four_gpus nvidia
cpus() { awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/"$1"/task/*/status | sort -u; }
all=$(cpus $$)
first=${all%%[-,]*} last=${all##*[-,]}

say "a list"
configure '[sidecar]' "cpus = \"$last\""
start_sidecar
eventually gives "$last" cpus "${sidecar[n1]}"
stop_sidecar

say "a CPU that the node lacks is a warning"
configure '[sidecar]' 'cpus = "1023"'
start_sidecar
eventually grep 'none of those CPUs is online' /var/log/stepwatt-n1.log
equal "$(cpus "${sidecar[n1]}")" "$all"
stop_sidecar

say "slurmd's, though it starts later"
install -d -o archivist /run/lab/archive
configure '[sidecar]' 'cpus = "slurmd"' '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"'
start_sidecar
cluster_up
sbatch --wrap 'sleep inf' # which keeps the archive's writer running
eventually pgrep -P "${sidecar[n1]}"
taskset --all-tasks --cpu-list --pid "$first" "$(</run/n1.pid)"
PATIENCE=60 eventually gives "$first" cpus "${sidecar[n1]}"
eventually gives "$first" cpus "$(pgrep -P "${sidecar[n1]}")"
srun --gres=gpu:1 gpusim burn 300 2
billed 2.0

say "only Go's monitor thread stays slow to wake"
slow_threads() {
	local task
	for task in /proc/"${sidecar[n1]}"/task/*; do cat "/proc/${task##*/}/timerslack_ns"; done | grep -cx 2000000
}
slow_threads
echo 2000000 >"/proc/${sidecar[n1]}/timerslack_ns" # as if it had been started by the monitor
PATIENCE=60 eventually gives 1 slow_threads

echo 'sidecar.cpus = "reserved"' >bad.toml
complains 'sidecar.cpus: must be' stepwatt daemon --check --config bad.toml
