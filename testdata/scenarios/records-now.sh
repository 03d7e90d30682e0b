# From a login node: a running job over two nodes, and the cluster's caps, idle GPUs and silent nodes.
second_node # with NVIDIA's GPUs too, since both nodes would see AMD's in the one sysfs
for name in n1 n2; do
	for minor in 0 1; do on $name gpusim add nvidia$minor; done
	node $name gpu:2
done
echo 'Name=gpu File=/dev/nvidia[0-1]' >/etc/slurm/gres.conf
archive=/run/lab/shared/archive
mkdir -p $archive && chown archivist $archive
power '[archive]' "dir = \"$archive\"" 'user = "archivist"' '[access]' 'group = "admins"'
sidecar_wrapper+=(setpriv --bounding-set '-dac_override,-dac_read_search,-chown,-fowner')
start_sidecar n1
start_sidecar n2
cluster_up
# login USER COMMAND ARGS... runs it where there is no sidecar.
login() { as "$1" stepwatt "$2" --socket /nowhere "${@:3}"; }
fleet() { login "$1" top --cluster --json | jq -er "$2"; }
running() { login user1 show 1 --json | jq -er "$1"; }

say "nodes show under Slurm's names before any job has run"
eventually gives 'lab/n1 lab/n2' fleet user1 '[.nodes[] | "\(.cluster)/\(.node)"] | join(" ")'

say "a running job, and an idle GPU under a cap"
srun -N 2 --gres=gpu:1 --job-name=mine sh -c 'gpusim burn $((200 + 50 * SLURM_NODEID)) 1000' &
burning 1.0
as user2 sbatch -w n1 --gres=gpu:1 --array=5 --job-name=theirs --stepwatt=power-cap=250 --wrap 'sleep 1000'
eventually running 'map(select(.step == "0" and .published)) | length == 2'
eventually fleet user2 '.nodes[0].jobs[0].label == "2_5"'
login user1 show 1 | tee shown
grep -E '^Data age: +up to [0-9]+ s; nodes publish every 30 s' shown
grep -E '^Outcome: +running$' shown
login user2 show 2_5 | grep -E '^Name: +theirs'
equal "$(as user1 stepwatt show 1 --json | jq -r 'map(select(.step == null) | .published != null) | join(" ")')" \
	'false true' # on a node, its own part is live

say "who may see what"
complains 'no record of job 1' login user2 show 1
complains 'no record of job 1' login user2 top -j 1
not as user2 grep -rs mine $archive
jobs_of() { fleet "$1" '[.nodes[].jobs[]?.name] | unique | join(" ")'; }
equal "$(jobs_of user1), $(jobs_of user2), $(jobs_of admin1), $(jobs_of root)" 'mine, theirs, mine theirs, mine theirs'
login admin1 top -j 1 | grep '^Job 1 .* mine, user1'

say "the total is within one period of sstat's, both just before the nodes publish again and just after"
# The extern step has the job's energy.
in_sstat() { as user1 sstat -n -P -j 1.extern -o ConsumedEnergyRaw; }
watts=$((2 * $(idle_watts) + 200 + 250))
within_a_period() {
	local low shown high
	low=$(in_sstat)
	login user1 top -j 1 | tee shown
	high=$(in_sstat)
	shown=$(sed -n 's/^GPU energy:.*(\(.*\) J)$/\1/p' shown | tr -d ,)
	echo "top -j has $shown J, and sstat from $low to $high J, at $watts W"
	between "$shown" "$low - 30 * $watts" "$high"
}
own='map(select(.step == null))'
PATIENCE=90 eventually running "$own | map(.published.age_seconds) | max > 20"
within_a_period
PATIENCE=90 eventually running "$own | map(.joules / .watts) | min > 20"
within_a_period
near "$(sed -n 's/^GPU power: *\(.*\) W$/\1/p' shown)" $watts 2

say "the cluster"
login user1 top --cluster | tee shown
grep -E '^GPUs: +4, of which 3 allocated and 1 of those idle' shown
grep -E '^Caps: +1 GPU capped; the limits add up to 1,450 W' shown
grep -E "^n1 nvidia[01] .* \(another user's\)" shown
grep -E '^1 +user1 +mine +2 +2 +0 ' shown
login admin1 top --cluster | grep -E '^n1 nvidia[01] .* 2_5 +user2'

say "a node that falls silent"
stop_sidecar KILL n2
find $archive -name 'n2@*' -exec touch -d '10 minutes ago' {} +
login user1 top --cluster | tee shown
grep '2 nodes, 1 silent' shown
grep -E '^GPUs: +2,' shown
login user1 top -j 1 | tee shown
grep -E '^GPU power: +unknown' shown
grep '^\* n2 has been silent for 10 min' shown

say "its history waits through a restart while the archive is away"
marks() { cat $archive/history/*/n2@lab.csv | grep -c '^[0-9]'; }
before=$(marks)
mv $archive $archive.away
start_sidecar n2
eventually on n2 jq -e '.marks | length > 1' /var/lib/stepwatt/history.json
stop_sidecar TERM n2
mv $archive.away $archive
start_sidecar n2
eventually fleet user1 '.nodes | all(.silent | not)'
at_most $((before + 3)) "$(marks)" # the last before the crash, and one for each start

say "jobs that have ended leave nothing behind"
scancel 1 2
wait $! || true
eventually fleet root '.nodes | all(.job_count == 0)'
equal "$(find $archive -path '*/running/*')" ''
eventually running "$own | length == 2 and all(.end and .published == null)"
near "$(running "$own | map(.joules) | add")" "$(charged 1)" 0 1
