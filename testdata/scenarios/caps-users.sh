# An ordinary user's options, variables and requests reach neither another job's GPU nor the budget.
four_gpus nvidia
power 'allow_slowdown = true' 'node_cap_watts = 1600'
start_sidecar
cluster_up
neighbour=$(as user2 sbatch --parsable --gres=gpu:1 --wrap 'exec sleep 1000')
eventually step_runs "$neighbour.batch"
naming='SLURM_JOB_GPUS=0 SLURM_STEP_GPUS=0 CUDA_VISIBLE_DEVICES=0 GPU_DEVICE_ORDINAL=0'
wish=--stepwatt=power-cap=100,slowdown=100
only_the_neighbour() { eventually gives "$neighbour" squeue -h -o %i; }

# name_its_gpu GPU LIMITS: the user's jobs must cap that GPU, which is their own, and no other.
name_its_gpu() {
	forget_writes
	# shellcheck disable=SC2086
	gives "$2" as user1 env $naming srun --gres=gpu:1 $wish controls.sh limit
	only_the_neighbour
	# shellcheck disable=SC2086
	as user1 env $naming sbatch --wait $wish --wrap "$naming srun $wish true"
	as user1 salloc --quiet --gres=gpu:1 sh -c "$naming srun --gres=none $wish true"
	only_the_neighbour
	limits_become 400/400/400/400
	gives "$1" eval 'writes | cut -d" " -f1 | sort -u'
}
say "variables that name the neighbour's GPU"
name_its_gpu nvidia1 400/100/400/400

say "a step in the neighbour's job"
not srun --jobid="$neighbour" --overlap $wish true

say "options that ask for more, or for the budget"
forget_writes
gives 400/400/400/400 srun --gres=gpu:1 --stepwatt=power-cap=9000 controls.sh limit
for option in power-cap=-1 power-cap=NaN slowdown=-5 node_cap_watts=400; do
	not srun --gres=gpu:1 --stepwatt=$option true
done

say "the command and its route"
for limit in 400 off; do not as user1 stepwatt power limit $limit; done
gives 403 as user1 curl -s -o /dev/null -w '%{http_code}' --unix-socket /run/stepwatt/status.sock \
	--json '{"watts": 400}' http://stepwatt/v1/power/limit
as user1 stepwatt power --json | jq -e '.budget_watts == 1600'
gives '' as user1 sh -c 'find /run/stepwatt /var/lib/stepwatt -writable -not -type s 2>/dev/null; true'
gives '' writes

say "the same variables without ConstrainDevices"
vacate "$neighbour"
sed -i /ConstrainDevices/d /etc/slurm/cgroup.conf
restart_slurm
neighbour=$(as user2 sbatch --parsable --gres=gpu:1 --wrap 'exec sleep 1000')
eventually step_runs "$neighbour.batch"
# CUDA numbers the GPUs by their slots, so the neighbour now runs on nvidia2, and the next job on nvidia0.
name_its_gpu nvidia0 100/400/400/400
