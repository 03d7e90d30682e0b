# shellcheck shell=bash disable=SC2154
# Runs in the lab: what the sidecar takes with eight steps on eight busy GPUs, and every default.
eight_gpus
start_sidecar
cluster_up
for _ in {1..8}; do srun --gres=gpu:1 gpusim burn 300 1000 & done
eventually status '(.steps | length) == 16'
sleep 35 # new steps are read closely for a while

cpu_ns() { cat /proc/"${sidecar[n1]}"/task/*/schedstat | awk '{ ns += $1 } END { printf "%d", ns }'; }
before=$(cpu_ns)
sleep 60
percent=$(calc "($(cpu_ns) - $before) / 60e9 * 100") mebibytes=$(calc "$(sidecar_status VmHWM) / 1024")
printf 'COST The sidecar, with 8 steps on 8 GPUs: %.3f%% of a core, and at most %.1f MiB.\n' "$percent" "$mebibytes"
at_most "$percent" 0.1
at_most "$mebibytes" 30
