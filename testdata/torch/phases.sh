# shellcheck shell=bash disable=SC2154
# `make test-torch` runs this in the lab: a real PyTorch measures its epochs, with the module that pip installed.
four_gpus nvidia h100
start_sidecar
cluster_up
mkdir -m 777 /run/lab/out
cd /run/lab/out || exit
train=(/opt/lab/share/bin/python /opt/lab/data/epochs.py)

# measured FILE checks each epoch against the simulator, within 0.5% and a tick at each edge.
measured() {
	local began ended joules
	equal "$(wc -l <"$1")" 3
	while read -r began ended joules; do
		near "$joules" "$(gpusim joules nvidia0 "$began" "$ended" | xargs | awk '{ print $2 - $1 }')" 0.5 92
	done < <(jq -r '"\(.began) \(.ended) \(.joules)"' "$1")
}

# recorded FILE checks a record against the epochs that the program printed.
recorded() {
	jq -e --slurpfile printed "$1" '.phases[1] | .name == "epoch" and .within == "train" and .times == 3
		and .counts.samples == 1920 and (.joules - ($printed | map(.joules) | add) | fabs) < 0.01'
}

say "in a step"
srun --gres=gpu:1 "${train[@]}" | tee in-step
measured in-step
as_recorded 1.0
record 1.0 . | recorded in-step
stepwatt show 1.0

say "with no sidecar"
stop_sidecar
srun --gres=gpu:1 "${train[@]}" 2>said | jq -se 'length == 3 and all(.joules == null)'
cat said
equal "$(grep -c 'going on without' said)" 1

say "under stepwatt run"
as user1 env LD_LIBRARY_PATH="$doubles" stepwatt run --gpus "$(gpusim list | grep -nx nvidia0 | awk -F: '{ print $1 - 1 }')" \
	--json run.json -- "${train[@]}" | tee under-run
measured under-run
recorded under-run <run.json
