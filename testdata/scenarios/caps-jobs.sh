# A job's cap is in force before its first task, only ever lowers, and is shown to its user.
four_gpus nvidia
start_sidecar
cluster_up
free=400/400/400/400

say "nothing is written until the site enables it"
configure '[power]' 'node_cap_watts = 1000' 'allow_slowdown = true'
gives $free srun --gres=gpu:1 --stepwatt=power-cap=250,slowdown=10 controls.sh limit 2>said
grep '^stepwatt: power-cap=250 is not in force' said
not stepwatt power limit 800
gives '' writes

say "a claim of watts caps nothing"
power
gives $free srun --gres=gpu:2 --stepwatt=watts=250 controls.sh limit
drained_of_jobs
gives '' writes

say "srun, whatever the governor's mode"
for mode in off observe enforce; do
	power '[governor]' "mode = \"$mode\""
	gives 250/250/400/400 srun --gres=gpu:2 --stepwatt=power-cap=250 controls.sh limit
	limits_become $free
	drained_of_jobs
done

say "sbatch, where a step can go lower for a while, but not higher"
job=$(sbatch --wait --gres=gpu:1 --output=out --error=err --stepwatt=power-cap=70% --wrap 'controls.sh limit
	srun --stepwatt=power-cap=200 controls.sh limit
	until [ "$(gpusim get nvidia0 limit)" = 280 ]; do sleep 0.1; done
	srun --stepwatt=power-cap=350 controls.sh limit')
equal "$(xargs <out)" '280/400/400/400 200/400/400/400 280/400/400/400'
limits_become $free
eventually record "$job" '[.caps[] | select(.by == "job" and .seconds > 0) | .watts] | sort == [200, 280]'
drained_of_jobs

say "salloc"
gives 300/400/400/400 salloc --quiet --gres=gpu:1 --stepwatt=power-cap=300 srun controls.sh limit
limits_become $free
drained_of_jobs

say "the same work is slower and draws less, and the user is told why"
srun --gres=gpu:1 gpusim work 344 1
drained_of_jobs
srun --gres=gpu:1 --stepwatt=power-cap=200,summary gpusim work 344 1 2>said
plain=$((job + 2)) capped=$((job + 3))
near "$(awk 'END { print ($5 - $4) / ($7 - $6) }' /run/lab/truth)" 200 0.1
at_most 1.515 "$(awk 'END { print $7 - $6 }' /run/lab/truth)"
billed $capped.0
held='200 W on GPU 0 for [0-9.]+ s, asked by the job'
grep -E "^stepwatt: +cap: $held" said
eventually record $capped .end
as user1 stepwatt show $capped | tee shown
grep -E "^Caps: +$held" shown
not grep -E 'doubt|limit changed' shown
as user1 stepwatt diff $plain $capped | grep -E "^Caps .*$held"
all_nodes_idle
