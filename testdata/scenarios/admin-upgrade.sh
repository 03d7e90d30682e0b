# An upgrade from the first release's packages, under a running job.
# only under: systemd
four_gpus nvidia
install -d -o archivist /srv/archive
configure '[archive]' 'dir = "/srv/archive"' 'user = "archivist"'
install_packages 0.9
cluster_up
archived() { as user1 stepwatt show "$1" --socket /nowhere --json | jq -e '.[] | select(.step == null) | .end and .joules > 0'; }

say "the old release runs one job, and starts another"
equal "$(status .version)" 0.9
srun --gres=gpu:1 gpusim burn 300 2
eventually archived 1
sbatch --gres=gpu:1 --wrap '
	srun sh -c "until [ -f enough ]; do gpusim burn 450 1.5; gpusim burn 150 1; done"
	srun sh -c "stepwatt mark new; gpusim burn 300 2"'
eventually step_runs 2.0

say "its steps keep the old plugin, its next step gets the new one, and no joule is lost"
install_packages 1.0
equal "$(status .version)" 1.0
eventually step_runs 2.0
touch enough
drained_of_jobs
billed 2.0
billed 2.1
for row in 2.0 2.1 2; do as_recorded $row; done
record 2 '.sensors[0] | .method == "counter" and .gap_seconds == 0'
record 2.1 '.phases[0] | .name == "new" and .joules > 0'

say "what the old release stored is still there"
as_recorded 1
for job in 1 2; do eventually archived $job; done
equal "$(stepwatt report -a --json | jq .total.joules)" $(($(charged 1) + $(charged 2)))
