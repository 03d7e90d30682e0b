# compare, on an array, on jobs of one name and on the files of run; and the page's curves.
# only on: 24.11 26.05
four_gpus nvidia
start_sidecar
cluster_up
compare() { as user1 stepwatt compare "$@"; }
ranking() { compare "$@" --json | jq -r '[.runs[] | "\(.run):\(.not_ranked // .unbeaten)"] | join(" ")'; }

say "an array's tasks are ranked, and the one that failed stands apart"
cat >sweep.sh <<'EOS'
#!/bin/bash
watts=(300 100 300 10) seconds=(2 4 4 1)
export OMP_NUM_THREADS=$((1 + SLURM_ARRAY_TASK_ID / 2))
MEGABYTES=9000 srun gpusim burn "${watts[SLURM_ARRAY_TASK_ID]}" "${seconds[SLURM_ARRAY_TASK_ID]}"
((SLURM_ARRAY_TASK_ID < 3))
EOS
sbatch --array=0-3 --gres=gpu:1 --job-name=sweep --output=/dev/null sweep.sh
drained_of_jobs
figures() { compare 1 --json | jq -r '[.runs[] | select(.joules > 0) | .run] | length'; }
eventually gives 4 figures
eventually gives failed sh -c 'sacct -nXP -j 1_3 -o State | tr A-Z a-z'
compare 1 | tee ranked
compare 1 --json >ranked.json
jq -e '[.runs[].rank] == [1, 2, 3, null] and (.runs[:3] | map(.joules) | . == sort) and .runs[0].unbeaten' ranked.json
jq -e '.runs[3] | [.run, .not_ranked, .outcome] == ["1_3", "failed", "exit 1"]' ranked.json
jq -e '.runs[] | select(.run == "1_1") | [.arguments, .variables] == [["100", "4"], ["OMP_NUM_THREADS=1"]]' ranked.json
for task in 1_0 1_1 1_2; do
	near "$(jq ".runs[] | select(.run == \"$task\").joules" ranked.json)" "$(sacct -nXP -j $task -o ConsumedEnergyRaw)" 0 0.5
done
equal "$(ranking --name sweep)" "$(ranking 1)"
equal "$(ranking 1_2.0,1_0.0)" '1_0.0:true 1_2.0:false'
as user1 stepwatt diff 1_0 1_1 | grep -E '^Arguments +300 2 +100 4$'
as user1 stepwatt show 1 --methods 2>&1 | grep -F 'For all of them: stepwatt report -j 1 --methods'
as user1 stepwatt report -j 1 --methods 2>&1 | grep 'GPUs and sensors are not named'
compare 1 --html sweep.html
equal "$(grep -o '<circle' sweep.html | wc -l)" 3

say "a record has the course of its busyness and memory, and the page draws them"
as user1 stepwatt show 1_2.0 --json |
	jq -e '.[0].sensors[0] | (.busy_percent_curve.values | max) > 90 and (.memory_mib_curve.values | max) == 9000'
as user1 stepwatt show 1_2 --html job.html
for title in Power Busyness 'GPU memory'; do grep -q "<h2>$title <span>" job.html; done
grep -q 'title="1_2.0 ' job.html

say "the files of run"
for watts in 300 50; do as user1 env LD_LIBRARY_PATH="$doubles" stepwatt run --json $watts.json -- gpusim burn $watts 1 nvidia0; done
compare 300.json 50.json --json | jq -e '[.runs[] | [.run, .arguments]] == [["50.json", ["50"]], ["300.json", ["300"]]]'
as user1 stepwatt show 50.json | grep '^Command: *gpusim burn 50 1'

say "one line says what is wrong"
complains 'no record of job' as user2 stepwatt compare 1
complains 'no job named' compare --name other
complains 'no run has a count' compare 1 --per samples
complains 'is not what `stepwatt run --json` writes' compare sweep.sh
