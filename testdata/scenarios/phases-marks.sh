# shellcheck disable=SC2016
# A step's marks become phases that outlive the sidecar, that its ranks and nodes share, and that no other user reaches.
NVIDIA_MODEL=h100 two_nodes
start_sidecar n1
start_sidecar n2
cluster_up
mkdir -m 777 /run/lab/out
cd /run/lab/out || exit
over_socket=(curl -s --unix-socket /run/stepwatt/status.sock)
phase() { record "$1" ".phases[] | select(.name == \"$2\") | $3"; }
running_phase() { stepwatt show "$1" --phases --json | jq -e ".[] | select(.name == \"$2\") | $3"; }
phases_add_up() { record "$1" '([.phases[].joules // 0] | add) + .outside_phases.joules - .gpu_joules | fabs < 0.01'; }

say "a script's phases, with the sidecar killed during one"
cat >script <<'END'
#!/bin/bash -e
stepwatt mark load
gpusim burn 100 1
date +%s.%N >before-train
stepwatt mark train --count samples=500
date +%s.%N >in-train
until [[ -e go-on ]]; do gpusim burn 400 0.5; done
date +%s.%N >before-end
curl -sf --unix-socket /run/stepwatt/status.sock -d '[{"name": "=blink<b>"}, {"end": true}]' http://stepwatt/v1/marks
date +%s.%N >after-end
END
job=$(sbatch --gres=gpu:1 --nodelist=n1 --stepwatt=summary --output=out script)
eventually running_phase "$job" train '.seconds > 3'
eventually grep -qa '"name":"train","counts":{"samples":500},"times":1' /var/lib/stepwatt/state.db
stop_sidecar KILL
start_sidecar

say "another user can neither mark it nor read them"
eventually complains 'in no step of yours' as user2 env SLURM_JOB_ID="$job" SLURM_STEP_ID=batch stepwatt mark intruder
complains 'in no step of yours' as user1 env SLURM_JOB_ID="$job" stepwatt mark intruder
gives 403 as user2 "${over_socket[@]}" -o /dev/null -w '%{http_code}' http://stepwatt/v1/marks/0
as user2 srun --nodelist=n1 env SLURM_JOB_ID="$job" stepwatt mark own
eventually phase $((job + 1)).0 own .times
as user1 stepwatt show "$job" --phases | grep train
not as user2 stepwatt show "$job" --phases
for route in "jobs/$job?live=true" status; do
	as user2 "${over_socket[@]}" "http://stepwatt/v1/$route" >seen
	not grep train seen
done

touch go-on
as_recorded "$job.batch"
stepwatt show "$job"
grep "^stepwatt: phase train: .* 500 samples at " out
gives 'load train =blink<b>' record "$job.batch" '[.phases[].name] | join(" ")'
phase "$job.batch" '=blink<b>' '.too_short and .joules == null'
phase "$job.batch" train '.counts.samples == 500 and (.doubtful | not)'
phases_add_up "$job.batch"
mapfile -t used < <(gpusim joules nvidia0 "$(<before-train)" "$(<in-train)" "$(<before-end)" "$(<after-end)" | xargs -n 1)
between "$(phase "$job.batch" train .joules)" "0.995 * (${used[2]} - ${used[1]}) - 108" "1.005 * (${used[3]} - ${used[0]}) + 108"
stepwatt show "$job" --phases --csv | grep -F ",'=blink<b>,"

say "two ranks on each of two nodes"
job=$((job + 2))
srun -N 2 --ntasks-per-node=2 --overcommit --gres=gpu:1 bash -ec '
	for epoch in 1 2; do
		stepwatt mark epoch --count samples=10
		together.sh 4 "epoch$epoch" sleep 1
	done'
for name in n1 n2; do
	eventually on $name sh -c "stepwatt show $job.0 --json | jq -e '.[0].end'"
	on $name stepwatt show "$job.0" --json >$name.json
done
jq -s add n1.json n2.json >both.json
jq -e 'all(.phases[0] | .times == 2 and .counts.samples == 40) and all(.phases[0].joules <= .gpu_joules)' both.json
stepwatt show both.json --phases --json | jq -e --slurpfile nodes both.json \
	'length == 1 and (.[0] | .times == 2 and .counts.samples == 80 and .joules == ($nodes[0] | map(.phases[0].joules) | add))'

say "with no sidecar, a job goes on, and stepwatt run takes its command's marks"
stop_sidecar
srun --nodelist=n1 stepwatt mark lonely 2>&1 | grep 'may be missing'
# shellcheck disable=SC2154
as user1 env LD_LIBRARY_PATH="$doubles" stepwatt run --json run.json -- \
	sh -ec 'stepwatt mark burn; gpusim burn 300 2; stepwatt mark --end' 2>&1 | grep 'phase burn: '
jq -e '.phases[0] | .seconds >= 2 and .joules > 2 * 2 * 440 - 200' run.json
