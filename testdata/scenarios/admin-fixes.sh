# Each fix that doctor gives is followed as it is printed, alone, and Slurm starts on the result.
# The doctor package's tests fail if its source has a fix that no line here names.
# It passes on 22.05 too, whose daemons take three times as long to start.
# only on: 24.11 26.05
four_gpus nvidia
start_sidecar
cluster_up
# This comes first, as slurmd -C can crash in unloading the GPU plugins that it would find later.
cpus=$(slurmd -C | grep -o 'CPUs=.*ThreadsPerCore=[0-9]*')
export LD_LIBRARY_PATH=$doubles
cp -r /etc/slurm sound

# An orderly stop would take most of the scenario's time.
kill_slurm() {
	local pid pids
	pids=$(cat /run/{n1,slurmctld}.pid)
	# shellcheck disable=SC2086
	kill -KILL $pids
	for pid in $pids; do while [[ -e /proc/$pid ]]; do sleep 0.01; done; done
	rm -f /var/spool/slurmctld/node_state*
}

start_again() {
	kill_slurm
	start_slurm
}

# The machine has no systemd.
systemctl() {
	case $* in
	'restart slurmd') start_again ;;
	'restart stepwatt') stop_sidecar && start_sidecar ;;
	'reload stepwatt') configure "$(</etc/stepwatt/stepwatt.toml)" ;;
	'enable --now stepwatt') start_sidecar ;;
	*) fail "no such service: $*" ;;
	esac
}

# follow STEP does what one step of a fix says. Work that is left to the admin is in BY_HAND.
# shellcheck disable=SC2016
follow() {
	local m at='([^ ]+):([0-9]+)'
	said() { [[ $2 =~ ^$1$ ]] && m=("${BASH_REMATCH[@]}"); }
	if said 'add ([^ ]+=[^ ]+) to ([^ ]+)' "$1" || said 'add `(.*)` to ([^ ]+)' "$1"; then
		echo "${m[1]}" >>"${m[2]}"
	elif said "set ([A-Za-z]+)=([^ ]+) at $at" "$1"; then
		sed -Ei "${m[4]}{s|\\b${m[1]}=[^ ]*|${m[1]}=${m[2]}|I;t;s|\$| ${m[1]}=${m[2]}|}" "${m[3]}"
	elif said "delete (it from )?$at( as you switch)?" "$1"; then
		sed -i "${m[3]}s/.*//" "${m[2]}"
	elif said "delete ([A-Za-z]+) from $at" "$1"; then
		sed -Ei "${m[3]}s|\\b${m[1]}=[^ ]*||I" "${m[2]}"
	elif said "make $at read \`(.*)\`(, with a Unix line ending)?" "$1"; then
		sed -i "${m[2]}c ${m[3]}" "${m[1]}"
	elif said 'make `(.*)` the only GPU lines for [^ ]+ in ([^ ]+)' "$1"; then
		[[ ! -f ${m[2]} ]] || sed -i /Name=gpu/d "${m[2]}"
		echo "${m[1]//\` and \`/$'\n'}" >>"${m[2]}"
	elif said "move n1 from $at to a line of its own with (Gres=.*)" "$1"; then
		sed -Ei "${m[2]}{h;s/n1,|Gres=[^ ]*//g;s/\$/ Port=17002/;p;g;s/,n2|Gres=[^ ]*//g;s/\$/ ${m[3]}/}" "${m[1]}"
	elif said 'in ([^ ]+), drop any AutoDetect and give each GPU a line with (Flags=[a-z_]+), .* order: (.*)' "$1"; then
		tr -d ' ' <<<"${m[3]}" | tr , '\n' | sed "s/^/Name=gpu ${m[2]} File=/" >"${m[1]}"
	elif said 'set (ConstrainDevices=yes)' "$1"; then
		echo "${m[1]}" >>/etc/slurm/cgroup.conf
	elif said 'on every node, set (basis = "node") under (\[energy\]) in ([^ ]+)' "$1"; then
		printf '%s\n' "${m[2]}" "${m[1]}" >>"${m[3]}"
	elif said '(chmod|systemctl|stepwatt) [a-z0-9/. -]+' "$1"; then
		$1
	elif said '.* (has it right already|no longer sets it): restart .*|if it is running, .*' "$1"; then
		:
	else
		[[ ${BY_HAND:-} ]] || fail "cannot follow: $1"
		(cd /etc/slurm && eval "$BY_HAND")
	fi
}

# finding PHRASES OPTION... prints the first finding with a fix that has all of the phrases, which | separates.
# A %s in one stands for any text.
finding() {
	{ stepwatt doctor --json "${@:2}" || true; } | jq -c --arg phrases "$1" 'first(.[] | select(.fix) |
		select("\(.check) \(.detail) \(.fix)" as $text | $phrases | split("|") | all(.[] | splits("%s"); inside($text))))'
}

# mends PHRASES MISTAKE makes the mistake in sound files, and follows the fix. Of "A, or B" it follows B, or with
# CHOICE=first, A. With STARTED, Slurm is started on the mistake, and the command in it is run then.
mends() {
	local found fix step options=(--slurm-conf /etc/slurm)
	rm -rf /etc/slurm/*
	cp -r sound/. /etc/slurm/
	cd /etc/slurm
	eval "$2"
	if [[ ${STARTED:-} ]]; then
		start_again
		eval "$STARTED"
		options=()
	fi
	cd /tmp
	found=$(finding "$1" "${options[@]}")
	[[ $found ]] || fail "no finding has '$1': $(stepwatt doctor "${options[@]}")"
	fix=$(jq -r .fix <<<"$found")
	say "$(jq -r .check <<<"$found"): $fix"
	fix=${fix%, and restart slurm*}
	if [[ ${CHOICE:-} == first ]]; then fix=${fix%%, or *}; else fix=${fix#*, or }; fi
	while read -r step; do follow "$step" </dev/null; done <<<"${fix//; /$'\n'}"
	[[ ${SIDECAR:-} ]] || start_again
	equal "$(finding "$1")" ''
}

cgroup() { printf '%s\n' "$@" >>cgroup.conf; }
no_database='conf AccountingStorageType= AccountingStorageHost= AccountingStorageTRES='
ipmi='conf AcctGatherEnergyType=acct_gather_energy/ipmi; echo EnergyIPMIFrequency=10 >acct_gather.conf'
own_plugins='mkdir p; conf "PluginDir=/etc/slurm/p:$(echo /usr/lib/*/slurm-wlm)"'
install='cp /opt/lab/plugins/* p/'
gres() { sed -i "/^NodeName=n1/s/Gres=.*/${1:+Gres=$1}/" slurm.conf; }

# What is stored. The lab's slurmdbd is up already.
BY_HAND=: mends 'Slurm stores no job|start slurmdbd on|accounting_storage/slurmdbd' "$no_database"
mends 'unless it has slurmdbd|delete %s from' "$no_database AccountingStorageTRES=gres/gpu"
BY_HAND=: mends 'unless it has slurmdbd' "$no_database AccountingStorageTRES=gres/gpu PriorityWeightTRES=gres/gpu=1"
mends 'has no GPU hours' 'conf AccountingStorageTRES=gres/gpumem GresTypes=; gres; rm gres.conf'
mends 'not even the job' 'conf AccountingStorageEnforce=all,NoJobs'
STARTED='conf AccountingStorageEnforce=' mends 'no longer sets it' 'conf AccountingStorageEnforce=nosteps'

# What is measured.
BY_HAND=$install mends 'does not get stepwatt|first install the plugin|delete energyipmi|AcctGatherEnergyType' \
	"$ipmi; $own_plugins"
mends 'a second energy plugin' 'conf AcctGatherEnergyType=acct_gather_energy/stepwatt,acct_gather_energy/rapl'
mends 'no plugin in use knows' 'echo EnergyIPMIFrequency=10 >acct_gather.conf'
mends 'once its plugin is replaced' "$ipmi"
mends 'Slurm reads no step|add %s=%s to' 'conf JobAcctGatherType= ProctrackType=proctrack/pgid'
no_cgroups='conf ProctrackType=proctrack/linuxproc TaskPlugin=task/none; cgroup CgroupPlugin=disabled'
! at_least_release 23.11 || mends 'as cgroup.conf disables' "$no_cgroups; conf JobAcctGatherType=jobacct_gather/cgroup"
mends 'needs Contain to count|set %s=%s at' 'conf PrologFlags=Serial,nohold,Contian'
mends 'with these flags' 'conf PrologFlags=X11,NoHold ProctrackType=proctrack/linuxproc'
STARTED='conf PrologFlags=Contain' mends 'leaves out its batch script|has it right already' 'conf PrologFlags='
mends 'locks about 85 MB' 'conf LaunchParameters=slurmstepd_memlock_all,use_interactive_step'
STARTED='conf AcctGatherEnergyType=acct_gather_energy/stepwatt
	stop_daemon slurmctld; slurmctld; eventually listening 6817' \
	mends 'it is not using the plugin' 'conf AcctGatherEnergyType='

# The plugin's files.
BY_HAND=$install mends 'Slurm cannot start with it named' "$own_plugins"
BY_HAND=$install mends 'is not beside it' "$own_plugins; cp /opt/lab/plugins/acct* p/"
BY_HAND=$install mends 'cannot be read' "$own_plugins; touch p/acct_gather_energy_stepwatt.so"
BY_HAND=$install mends 'but this is' "$own_plugins; cp /opt/lab/other-release/acct* p/"
mends 'it lacks our line' 'rm plugstack.conf'
mends 'names the plugin twice' 'sed -i p plugstack.conf'
mends 'Unix line ending' 'sed -i "s/$/\r/" plugstack.conf'
mends 'must share one' 'sed -i "s|optional |&/opt/lab/plugins/|" plugstack.conf'
mends 'the plugin is required' 'sed -i s/^optional/required/ plugstack.conf'

# Confinement.
limits='conf JobAcctGatherParams=OverMemoryKill; cgroup ConstrainRAMSpace=yes ConstrainSwapSpace=yes'
mends 'that another is charged for|ConstrainRAMSpace|ConstrainSwapSpace|ConstrainDevices|TaskPlugin|once no job runs' \
	"$limits ConstrainDevices=no; conf TaskPlugin=task/affinity"
mends 'both it and OverMemoryKill' "$limits"
! at_least_release 23.11 || mends 'CgroupPlugin' "$no_cgroups"
mends 'Steps are charged for the GPU that they run on|drop any AutoDetect' 'cgroup ConstrainDevices=no'

# The node's GPUs.
mends 'GresTypes lacks gpu|GresTypes' 'conf GresTypes='
mends 'Slurm offers none|the only GPU lines for|set Gres=' 'conf GresTypes=; gres'
mends 'to a line of its own' 'gres; sed -i "s/^NodeName=n1/&,n2/" slurm.conf; rm gres.conf'
mends 'no sensor was found for' 'gres gpu:a100:4; echo "Name=gpu Type=a100 File=/dev/nvidia[0-2,7]" >gres.conf'
mends 'have a device file' 'gres gpu:5'
mends 'finds nothing, as Slurm has no' 'echo AutoDetect=nvml >gres.conf'
mends 'which can stop slurmd' 'echo AutoDetect=nvml >>gres.conf'
BY_HAND='echo "Name=gpu Type=b File=/dev/nvidia[2-3]" >>gres.conf' \
	mends 'type by type' 'gres gpu:a:2,gpu:b:2; echo "Name=gpu Type=a File=/dev/nvidia[0-1]" >gres.conf'
BY_HAND='cp /tmp/sound/gres.conf .' mends 'correct that line' 'echo "Name=gpu File=/dev/nvidia[3-" >gres.conf'
if ! at_least_release 26.05; then # which leaves no sign of it
	cp /opt/nvml/usr/lib/*/slurm-wlm/gpu_nvml.so /run/lab/plugins/
	doubles='' STARTED=: mends 'slurmd is not using it' 'echo AutoDetect=nvml >>gres.conf'
fi

BY_HAND='cp /tmp/sound/* .' \
	mends 'Slurm does not manage' 'gres gpu:3; echo "Name=gpu File=/dev/nvidia[0-1,3]" >gres.conf'

# The sidecar, which Slurm starts without.
SIDECAR=1 mends 'has mode' 'chmod 666 /run/stepwatt/plugin.sock'
SIDECAR=1 mends 'the sidecar is paused' 'stepwatt pause'
SIDECAR=1 mends 'systemctl enable --now' 'stop_sidecar'
SIDECAR=1 mends 'users cannot read it' 'install -m 600 /dev/null /etc/stepwatt/stepwatt.toml'

# Files of factors.
prices='echo "factors.price_file = \"/tmp/p/prices\"" >/etc/stepwatt/stepwatt.toml; mkdir -p /tmp/p; date +%s,1 >/tmp/p/prices'
SIDECAR=1 mends 'users cannot read the file' "$prices; chmod 600 /tmp/p/prices"
SIDECAR=1 BY_HAND='cp /tmp/p/prices /tmp; sed -i s,/p/,/, /etc/stepwatt/stepwatt.toml; chmod 755 /tmp/p' \
	mends 'users cannot enter' "$prices; chmod 700 /tmp/p"
SIDECAR=1 BY_HAND=$prices mends 'what depends on it is unknown' "$prices; echo x,1 >>/tmp/p/prices"
SIDECAR=1 BY_HAND='echo factors.price_per_kwh = 1 >>/etc/stepwatt/stepwatt.toml' \
	mends 'for the present' "$prices; echo 2020-01-01T00:00Z,1 >/tmp/p/prices"
: >/etc/stepwatt/stepwatt.toml

# Power limits.
SIDECAR=1 mends 'the change to power.enabled' 'printf "[power]\nenabled = true\n" >/etc/stepwatt/stepwatt.toml'
SIDECAR=1 mends 'over the budget' 'not stepwatt power limit 300'
SIDECAR=1 BY_HAND='gpusim set nvidia0 writes=ok; stepwatt power limit 1000' \
	mends 'can set its limit by hand' 'gpusim set nvidia0 writes=refused; stepwatt power limit 1000 || true'
SIDECAR=1 mends 'the sidecar has left' 'stop_sidecar KILL'
SIDECAR=1 mends 'a budget holds' 'limits_are 250/250/250/250'
SIDECAR=1 BY_HAND='rm /run/stepwatt/power-journal.damaged' \
	mends 'their journal was damaged' 'limits_are 400/400/400/400; echo { >/run/stepwatt/power-journal.json; start_sidecar'

# The rest of the node.
rm /etc/stepwatt/stepwatt.toml
simulate_host rapl acpi
systemctl restart stepwatt
mends 'sacct will lose|on every node, set basis' 'conf AcctGatherEnergyType=acct_gather_energy/rapl'
mends 'no cgroup holds|ProctrackType' 'conf ProctrackType=proctrack/linuxproc JobAcctGatherType=jobacct_gather/linux'
! at_least_release 23.11 || mends 'no cgroup holds|CgroupPlugin' "$no_cgroups"
mends 'what a job holds is unknown|add `%s` to' 'rm plugstack.conf'
SIDECAR=1 mends 'but the file now has' ': >/etc/stepwatt/stepwatt.toml'

# Other kinds of node.
rm /etc/stepwatt/stepwatt.toml
add_gpu() { gpusim add "$@" && systemctl restart stepwatt; }
listed() { gres "gpu:$1" && echo "Name=gpu File=$2" >gres.conf && cgroup ConstrainDevices=no; }
add_gpu nvidia4 model=h100
CHOICE=first mends 'of several models' 'listed 5 "/dev/nvidia[0-4]"'
add_gpu nvidia5 mig=3,4
mends 'have a device file|MultipleFiles=' 'gres gpu:7'
add_gpu nvidia6
cp /opt/nvml/usr/lib/*/slurm-wlm/gpu_nvml.so /run/lab/plugins/
CHOICE=first mends 'cannot be told|use AutoDetect=nvml' 'listed 6 "/dev/nvidia[0-4,6]"'
add_gpu renderD128
CHOICE=first mends 'keep to one vendor' 'listed 5 "/dev/nvidia[0-3],/dev/dri/renderD128"'
add_gpu renderD129 model=integrated
add_gpu renderD130 model=max1550
add_gpu renderD131 model=max1550
mends 'as an integrated GPU' 'gres gpu:1; echo "Name=gpu File=/dev/dri/renderD129" >gres.conf'
CHOICE=first mends 'a card that it does not hold' 'listed 1 /dev/dri/renderD131'
CHOICE=first mends 'those of tiles' 'listed 2 "/dev/dri/renderD[130-131]"'

slurmd_options=(-Z --conf 'NodeHostname=lab NodeAddr=127.0.0.1 Gres=gpu:4')
BY_HAND=: STARTED='rm /run/stepwatt/slurmds/*' mends 'has noted no slurmd' \
	'sed -i /^NodeName/d slurm.conf; conf MaxNodeCount=9'

# is NODE OPTIONS LINE... starts slurmd among these nodes. It and doctor must take this host for the same one.
is() {
	say "slurmd $2 is $1"
	grep -v ^NodeName= sound/slurm.conf >/etc/slurm/slurm.conf
	conf SlurmdPidFile=/run/n1.pid SlurmdSpoolDir=/var/spool/n1 MaxNodeCount=9
	printf 'NodeName=%s NodeAddr=127.0.0.1\n' "${@:3}" >>/etc/slurm/slurm.conf
	: >/etc/slurm/gres.conf
	kill_slurm
	slurmctld -i
	eventually listening 6817
	[[ $2 ]] || checks_node "$1"
	# shellcheck disable=SC2086
	slurmd $2
	eventually node_is "$1" idle
	checks_node "$1"
}
checks_node() {
	equal "$({ stepwatt doctor --json --slurm-conf /etc/slurm || true; } |
		jq -r '.[].check | select(startswith("GRES"))')" "GRES on $1"
}
cp sound/cgroup.conf /etc/slurm/
hostname gpu7.site
printf '%s\n' '127.0.0.1 localhost lab' '127.0.0.2 real.site gpu7.site gpu7 alias' >/run/hosts
sed -i 's/^SlurmctldHost=.*/SlurmctldHost=gpu7(127.0.0.1)/' sound/slurm.conf
is a '' gpu7.site 'a NodeHostname=gpu7' localhost
is gpu7.site '' alias gpu7.site localhost
is real.site '' alias real.site localhost
is alias '' gpu7.elsewhere alias localhost
is localhost '' gpu7.elsewhere localhost
is other -vNother gpu7 other
is gpu7.site -Z gpu7
is spare -F "spare State=FUTURE $cpus"
