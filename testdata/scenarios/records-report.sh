# report against the truth, and against sreport.
two_nodes
conf AuthInfo=cred_expire=10 # a requeued job waits this long
mkdir /run/lab/archive && chown archivist /run/lab/archive
configure '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"' '[factors]' 'pue = 2' 'price_per_kwh = 0.5'
start_sidecar n1
start_sidecar n2
cluster_up
sacctmgr -i add account physics,biology >/dev/null
sacctmgr -i add user user1 Account=physics >/dev/null
sacctmgr -i add user user2 Account=biology >/dev/null
report() { stepwatt report -S now-1hour --json "${@:2}" | jq -er "$1"; }

say "a requeued job"
sbatch -w n1 -A physics --gres=gpu:1 --requeue --job-name=twice \
	--wrap 'exec gpusim burn 400 $((SLURM_RESTART_COUNT ? 1 : 100))'
burning 1.batch
sleep 2
eventually report '.rows == [] and .apart[0].reason == "running"'
scontrol requeue 1
eventually eval 'rows | grep "^1.extern|.*|[1-9]"'
first_run=$(rows | grep '^1.extern|' | cut -d'|' -f3)
accounts_for "$first_run" 1

say "two nodes, and then one of them with no sidecar"
as user2 srun -N 2 -A biology --gres=gpu:1 gpusim burn 300 2
between=$(($(date +%s) + 2))
eventually gives 2 eval 'stepwatt show 2 --json | jq "map(select(.step == null and .end)) | length"'
stop_sidecar TERM n2
as user2 srun -N 2 -A biology --gres=gpu:1 gpusim burn 300 2
PATIENCE=120 eventually truth 1.batch 1
for job in 1 2 3; do charged $job; done
all_archived
stepwatt report -S now-1hour --by job
accounts_for $(($(report '.rows[0] | select(.runs == 2) | .joules' --name twice) - first_run)) 1 "$(truth 1.batch 1)"
accounts_for "$(report '.rows[0] | select(.partial_runs == 0) | .joules' -j 2)" 2
sed -i '/^3.0 0 n2/d' /run/lab/truth
accounts_for "$(report '.rows[0] | select(.note == "no record from n2") | .joules' -j 3)" 3
as user2 stepwatt report -S now-1hour | grep -F '1 partial'
equal "$(stepwatt show 1 --explain | grep -c 'which agrees')" 2
stepwatt show 3 | grep 'on 1 of its 2 nodes'

say "groups and periods add up"
total=$(report .total.joules)
for by in user account partition job; do equal "$(report '[.rows[].joules] | add' --by $by)" "$total"; done
equal "$(report '.rows[] | .key' --by account -A biology)" biology
equal "$(report '[.rows[].key] | join(" ")' --by step -u user2)" '2.0 3.0'
equal "$(report '.total.gpu_hours * 3600 | round' -u user2)" \
	$((2 * ($(sacct -anX -j 2,3 -o ElapsedRaw | xargs | tr ' ' +))))
near "$(report '.total.cost * 3600000')" "$total" 0 0.01
report '.total.co2e_kg == null'
for edge in "$between" $(SLURM_TIME_FORMAT=%s sacct -anXD -j 1,2 -o End); do
	edge=$(TZ=Asia/Kolkata date -d "@$edge" +%FT%T)
	earlier=$(TZ=Asia/Kolkata report .total.joules -E "$edge")
	later=$(TZ=Asia/Kolkata report .total.joules -S "$edge" -E now+1hour)
	equal $((earlier + later)) "$total"
done

say "sreport, once the hour is over"
sql "UPDATE lab_job_table SET time_submit = time_submit - 7200, time_eligible = time_eligible - 7200,
		time_start = time_start - 7200, time_end = time_end - 7200;
	UPDATE lab_step_table SET time_start = time_start - 7200, time_end = time_end - 7200;
	UPDATE lab_event_table SET time_start = time_start - 28800"
since=$(date -d '6 hours ago' +%FT%H:00)
roll() { sacctmgr -i rollup "$since" "$(date +%FT%H:00)" &>/dev/null; }
rolled() {
	roll && sreport -nP -T energy -t "$1" cluster AccountUtilizationByUser Start="$since" End=now Format=Login,Used |
		sed -n 's/^user2|//p'
}
joules=$(report .total.joules -u user2 -S now-4hours)
eventually gives "$joules" rolled seconds
near "$(rolled minutes)" "$(calc "$joules / 60")" 0 1

say "rolled up again, sreport counts a job in each hour that it touched"
sql "UPDATE lab_job_table SET time_submit = time_submit - 7200, time_eligible = time_eligible - 7200,
	time_start = time_start - 7200 WHERE id_job = 2"
echo "report: $joules J; sreport: $(rolled seconds) J"
equal "$(report .total.joules -u user2 -S now-4hours)" "$joules"
at_most $((joules + 2 * $(charged 2))) "$(rolled seconds)"

say "a step that ended long before its job"
sql "UPDATE lab_step_table SET time_start = time_start - 7200, time_end = time_end - 7200
	WHERE id_step = 0 AND job_db_inx = (SELECT job_db_inx FROM lab_job_table WHERE id_job = 2)"
for start in now-5hours now-3hours; do
	equal "$(report '[.rows[].key] | sort | join(" ")' --by step -u user2 -S $start)" '2.0 3.0'
done

say "rows that cannot be counted"
sql "UPDATE lab_job_table SET tres_alloc = REGEXP_REPLACE(tres_alloc, ',3=[0-9]+', ',3=4294967294') WHERE id_job = 2"
report '.rows[0].runs == 1 and any(.apart[]; .reason == "impossible" and .first[0].job == "2")' -u user2 -S now-4hours
configure '[report]' "cutover = $(date +%FT%T)"
report '.rows == [] and .apart[0].reason == "before the cut-over" and .apart[0].count == 4' -S now-4hours
