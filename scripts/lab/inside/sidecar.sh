# shellcheck shell=bash
# Runs a node's sidecar: n1's, unless another is named.

declare -A sidecar
sidecar_wrapper=()
# The plugin's deadlines do not stretch on an emulated machine, so the sidecar goes first there.
[[ $LAB_MACHINE == namespaces ]] || sidecar_wrapper=(nice -n -15)

launch_sidecar() {
	local name=${1:-n1}
	# shellcheck disable=SC2016,SC2154
	sidecar[$name]=$(on "$name" env LD_LIBRARY_PATH="$doubles" \
		"${sidecar_wrapper[@]}" sh -c 'stepwatt daemon >>"$0" 2>&1 & echo $!' "/var/log/stepwatt-$name.log")
}

start_sidecar() {
	launch_sidecar "${1:-n1}"
	eventually on "${1:-n1}" stepwatt status
}

# stop_sidecar [SIGNAL [NODE]]
stop_sidecar() {
	local pid=${sidecar[${2:-n1}]}
	kill "-${1:-TERM}" "$pid"
	eventually not test -e "/proc/$pid"
}

# sidecar_status FIELD is a number from the kernel's status of its process.
sidecar_status() { awk -v field="$1:" '$1 == field { print $2 }' "/proc/${sidecar[n1]}/status"; }

# status FILTER puts the status through jq, and fails on null or false.
status() { stepwatt status --json | jq -er "$@"; }

# gpu NAME FILTER does the same for one GPU.
gpu() { status ".gpus[] | select(any(.files[]; endswith(\"/$1\"))) | $2"; }

# stored_record JOB[.STEP] prints the last stored record, and fails if there is none.
stored_record() {
	local step=null
	[[ $1 == *.* ]] && step=\"${1#*.}\"
	curl -s --unix-socket /run/stepwatt/status.sock "http://stepwatt/v1/jobs/${1%.*}" |
		jq -e "map(select(.step == $step)) | last | values"
}

# record JOB[.STEP] FILTER puts that record through jq. A record is stored a moment after its step ends.
record() {
	local found
	if ! found=$(stored_record "$1"); then
		PATIENCE=5 eventually stored_record "$1" >/dev/null || return
		found=$(stored_record "$1")
	fi
	jq -er "$2" <<<"$found"
}

# all_archived waits until n1's jobs have ended, and their records have gone through the state file to the archive.
all_archived() {
	eventually status '.jobs == [] and .steps == [] and .store.records_waiting == 0'
	eventually status '.archive | .records_waiting == 0 and .problem == null'
}

# governor FILTER puts the governor's state through jq.
governor() { stepwatt governor --json | jq -er "$@"; }

# govern LINE... sets the [governor] section.
govern() { configure '[governor]' "$@"; }

# configure LINE... sets the whole configuration, in n1's running sidecar too.
configure() {
	local reloads
	printf '%s\n' "$@" >/etc/stepwatt/stepwatt.toml
	[[ -e /proc/${sidecar[n1]:-none} ]] || return 0
	reloads=$(grep -c reloaded /var/log/stepwatt-n1.log) || true
	kill -HUP "${sidecar[n1]}"
	eventually gives $((reloads + 1)) grep -c reloaded /var/log/stepwatt-n1.log
}

# waits JOB.STEP and holds JOB.STEP return once the step is in the queue, or has a reservation.
waits() { eventually governor ".queue[] | select(.step == \"$1\")"; }
holds() { eventually governor ".reservations[] | select(.step == \"$1\")"; }

# One GPU of 40G, in eight shards.
sharded_gpu() {
	gpusim add nvidia0
	printf '%s\n' 'Name=gpu File=/dev/nvidia0' 'Name=shard Count=8' >/etc/slurm/gres.conf
	conf GresTypes=gpu,shard
	node n1 gpu:1,shard:8
}

# meters_truly GPU... checks that over a few seconds the sidecar gains what each GPU uses, to a tick of its counter.
# The sidecar's figure is as old as its last round of readings, which is up to 0.1 s.
meters_truly() {
	local name low shown high
	for name; do
		low=$(gpusim get "$name" joules) shown=$(gpu "$name" .joules) high=$(gpusim get "$name" joules)
		local offset="$shown - ($low + $high) / 2" slack="($high - $low) / 2"
		sleep 3
		low=$(gpusim get "$name" joules) shown=$(gpu "$name" .joules) high=$(gpusim get "$name" joules)
		slack+=" + ($high - $low) / 2 + $(gpusim get "$name" watts) * (0.1 + $(gpusim get "$name" tick))"
		near "$(calc "$shown - ($offset)")" "$(calc "($low + $high) / 2")" 0 "$(calc "$slack")"
	done
}

# note_joules FILE keeps the status, between two lists of each GPU's true joules.
note_joules() {
	local name
	for name in $(gpusim list); do echo "$name $(gpusim get "$name" joules)"; done >"$1.low"
	stepwatt status --json >"$1"
	for name in $(gpusim list); do echo "$name $(gpusim get "$name" joules)"; done >"$1.high"
}

# gains COMMAND JOB.STEP=GPU[*N][/M]... checks that over a command, running steps gain their shares of what GPUs use.
# The GPUs are idle before and after it, so a reading that is a tick and a round old costs little.
gains() {
	local claim step name share gained least most margin
	note_joules before
	eval "$1"
	sleep 2.5 # until the counter has been read again: power only estimates where the load ended
	note_joules after
	for claim in "${@:2}"; do
		step=${claim%=*} share=${claim#*=}
		name=${share%%[*/]*}
		share="1${share#"$name"}"
		gained=$(jq -s "map(.steps[] | select(\"\(.job).\(.step)\" == \"$step\") | .joules) | .[1] - .[0]" before after)
		least=$(awk -v name="$name" '$1 == name { used = $2 - used } END { printf "%.1f", used }' before.high after.low)
		most=$(awk -v name="$name" '$1 == name { used = $2 - used } END { printf "%.1f", used }' before.low after.high)
		margin=$(calc "0.005 * $most + $(idle_watts "$name") * (0.1 + $(gpusim get "$name" tick))")
		echo "$step gained $gained J, of $least to $most J on $name"
		between "$gained" "($least - $margin) * $share" "($most + $margin) * $share"
	done
}

# as_recorded ROW checks that sacct has what the sidecar recorded.
as_recorded() {
	local actual
	actual=$(charged "$1")
	eventually record "$1" .end
	near "$actual" "$(record "$1" .joules)" 0 0.5
}
