# The unit lifts caps when the sidecar is killed, and removing the package lifts the budget too.
# only under: systemd
gpusim add nvidia0
gpusim add nvidia1
gpusim add renderD128
# The virtual machine's kernel has no FUSE, so AMD's limit is a plain file here, which the simulator does not see.
limits() { echo "$(controls.sh limit | cut -d/ -f1,2)/$((10#$(cat /sys/class/drm/renderD128/device/hwmon/*/power1_cap) / 1000000))"; }
limits_are() { gives "$1" limits; }
printf '%s\n' 'Name=gpu File=/dev/nvidia[0-1]' 'Name=gpu File=/dev/dri/renderD128' >/etc/slurm/gres.conf
node n1 gpu:3
power 'allow_slowdown = true'
start_sidecar
cluster_up

say "the hardened unit can write both vendors' limits"
occupy --gres=gpu:3 --stepwatt=power-cap=250,slowdown=10
limits_become 250/250/250
eventually ceilings_are 1290/1290/0

say "kill -9 lifts the job's caps, and a restart brings them back"
stop_sidecar KILL
limits_become 400/400/300
eventually ceilings_are 0/0/0
start_sidecar
limits_become 250/250/250

say "so do pause and resume"
stepwatt pause
limits_become 400/400/300
stepwatt resume
limits_become 250/250/250

say "the budget holds while the sidecar is down"
stepwatt power limit 900
stop_sidecar KILL
limits_become 300/300/300

say "removing the package lifts it"
start_sidecar
limits_become 250/250/250
STEPWATT_FORCE_REMOVAL=yes dpkg --remove stepwatt-node
limits_are 400/400/300
ceilings_are 0/0/0
