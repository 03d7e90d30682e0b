# A job's cap beside the admin's own limits, the site's settings, and GPUs that will not take it.
# only on: 24.11 26.05
four_gpus nvidia
echo 'PartitionName=green Nodes=ALL' >>/etc/slurm/slurm.conf
gpusim admin nvidia0 limit 300
gpusim set nvidia1 bmc=350
power
start_sidecar
cluster_up

# under LIMITS OPTION... runs a task on nvidia0, which must find those limits.
under() {
	gives "$1" srun --gres=gpu:1 "${@:2}" controls.sh limit 2>said
	cat said
	limits_become 300/400/400/400
	drained_of_jobs
}

say "a cap only lowers, and no further than the floor"
under 300/400/400/400 --stepwatt=power-cap=350
gives '' writes
under 100/400/400/400 --stepwatt=power-cap=50
grep '^stepwatt: power-cap=50 .*100 W' said
under 150/400/400/400 --stepwatt=power-cap=50%

say "a partition's default, and the least cap"
power 'least_cap = 180' '[power.partitions]' 'green = "80%"'
under 240/400/400/400 --partition=green
eventually record 4 '.caps[0] | .by == "partition" and .watts == 240'
stepwatt show 4 | grep 'asked by the site for the partition'
under 200/400/400/400 --partition=green --stepwatt=power-cap=200
under 180/400/400/400 --stepwatt=power-cap=120

say "an admin's change under a cap becomes the baseline, and the BMC's limit never does"
power
occupy --gres=gpu:3 --stepwatt=power-cap=250
limits_are 250/250/250/400
gpusim admin nvidia0 limit 200
gpusim admin nvidia2 limit 350
limits_become 200/250/250/400
stepwatt status | grep 'Capped: .*/dev/nvidia1 at 250 W (job)'
vacate "$job"
limits_become 200/400/350/400

say "a GPU that refuses or ignores a write stops no job"
gpusim admin nvidia2 limit 400
gpusim admin nvidia0 limit 300
for outcome in refused ignored; do
	gpusim set nvidia0 writes=$outcome
	under 300/400/400/400 --stepwatt=power-cap=250
	grep '^stepwatt: power-cap=250 is not in force' said
	job=$((job + 1))
	eventually record $job '.caps | length > 0 and all(.watts == null and .problem != null)'
	stepwatt show $job | grep 'The cap of 250 W asked by the job was not in force on GPU 0'
done
all_nodes_idle
