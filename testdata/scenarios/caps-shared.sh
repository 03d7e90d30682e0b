# On a sensor that jobs share, none can slow another. AMD's and Intel's limits are written through their files.
# only on: 24.11 26.05
gpusim add nvidia0 mig=3,4
gpusim add renderD128 model=mi250
gpusim add renderD129 model=mi250 secondary=1
gpusim add renderD130 model=mi300x
gpusim add renderD131 model=max1550
gpusim driver
cat >/etc/slurm/gres.conf <<END
Name=gpu Type=3g MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap[10-11]
Name=gpu Type=4g MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap[20-21]
Name=gpu Type=die File=/dev/dri/renderD[128-129]
Name=gpu Type=mi300 File=/dev/dri/renderD130
Name=gpu Type=max File=/dev/dri/renderD131
END
node n1 gpu:3g:1,gpu:4g:1,gpu:die:2,gpu:mi300:1,gpu:max:1
power 'allow_slowdown = true'
start_sidecar
cluster_up

# finds GPU WATTS OPTION... runs a task, which must find that limit.
finds() { gives "$2" srun "${@:3}" gpusim get "$1" limit; }
returns_to() {
	eventually gives "$2" gpusim get "$1" limit
	eventually gives "${3:-}" squeue -h -o %i
}

say "an MI250X's dies: the highest request wins, and none counts as the baseline"
occupy --gres=gpu:die:1 --stepwatt=power-cap=400
gives 400 gpusim get renderD128 limit
finds renderD128 560 --gres=gpu:die:1
returns_to renderD128 400 "$job"
finds renderD128 450 --gres=gpu:die:1 --stepwatt=power-cap=450
returns_to renderD128 400 "$job"
finds renderD128 400 --gres=gpu:die:1 --stepwatt=power-cap=200
vacate "$job"
returns_to renderD128 560
not eval 'writes | grep renderD129'

say "MIG instances"
occupy --gres=gpu:3g:1
forget_writes
finds nvidia0 400 --gres=gpu:4g:1 --stepwatt=power-cap=150,slowdown=50 2>said
grep '^stepwatt: power-cap=150' said
returns_to nvidia0 400 "$job"
gives '' writes
vacate "$job"

say "an MI300X, whose driver would take 0 W, has a floor of 40%"
finds renderD130 300 --gres=gpu:mi300:1 --stepwatt=power-cap=1
returns_to renderD130 750

say "Intel"
finds renderD131 450 --gres=gpu:max:1 --stepwatt=power-cap=75%
returns_to renderD131 600

say "a cap is lifted from a GPU that was in reset when its job ended"
occupy --gres=gpu:mi300:1 --stepwatt=power-cap=500
gpusim set renderD130 fault=reset
vacate "$job"
gives 500 gpusim get renderD130 limit
gpusim set renderD130 fault=none
returns_to renderD130 750

say "what the unit runs after a kill lifts every vendor's caps, even with a broken configuration"
occupy --gres=gpu:3g:1,gpu:4g:1,gpu:die:2,gpu:mi300:1,gpu:max:1 --stepwatt=power-cap=75%,slowdown=10
capped() {
	limits_become 300/420/560/562/450
	eventually ceilings_are 1290/0/0/0/0
}
lifted() {
	limits_are 400/560/560/750/600
	ceilings_are 0/0/0/0/0
	not test -e /run/stepwatt/power-journal.json
}
capped
complains 'another stepwatt process' stepwatt daemon --restore-limits
stop_sidecar KILL
capped
echo '[power' >broken.toml
LD_LIBRARY_PATH=$doubles stepwatt daemon --restore-limits --config broken.toml
lifted
start_sidecar
capped

say "so does a pause"
stepwatt pause
lifted
stepwatt resume
capped

say "a budget stays, until the package's removal lifts it for good"
stepwatt power limit 1500
stop_sidecar KILL
LD_LIBRARY_PATH=$doubles stepwatt daemon --restore-limits
budgeted=$(controls.sh limit)
ceilings_are 0/0/0/0/0
between "$(gpusim writes | awk 'END { print $7 }')" 1496 1500
sed 's|/usr/bin/|/opt/lab/bin/|g; s|/etc/default/|/etc/stepwatt/default-|' /opt/lab/conf/package/node-removing.sh >removing.sh
sh removing.sh upgrade
limits_are "$budgeted"
STEPWATT_FORCE_REMOVAL=yes sh removing.sh remove 2>said # NVIDIA's library is not found
grep 'is still limited' said
limits_are "${budgeted%%/*}/560/560/750/600"
echo "LD_LIBRARY_PATH=$doubles" >/etc/stepwatt/default-stepwatt
STEPWATT_FORCE_REMOVAL=yes sh removing.sh 0 # as rpm calls it
lifted
start_sidecar
capped
vacate "$job"
all_nodes_idle
