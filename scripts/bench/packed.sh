# shellcheck shell=bash
# Runs in the lab, for archive.sh: a packed archive whose jobs, like their rows in sacct, are copies of one real job.
archive=/run/lab/archive
jobs=$(</opt/lab/data/jobs)
users=$((jobs / 2000 + 1)) # who take turns, which is the worst order for reading ahead
loose=$((jobs / 50))       # the newest, which are written as a sidecar does and packed by the command
apart=8                    # seconds
four_gpus nvidia
simulate_host rapl acpi
mkdir $archive && chown archivist $archive
bill_by node '[archive]' "dir = \"$archive\"" 'user = "archivist"'
start_sidecar
cluster_up
eventually status '.host.node_watts > 0'
sbatch --gres=gpu:1 --wrap 'srun gpusim burn 300 3; sleep 3'
charged 1
archived() { stepwatt show 1 --socket /nowhere --json | jq -e 'map(select(.end)) | length == 4'; }
eventually archived
stop_sidecar

say "$jobs jobs"
columns=$(sql "SELECT GROUP_CONCAT(CONCAT('\`', column_name, '\`')) FROM information_schema.columns WHERE table_name = 'lab_job_table'")
changed=${columns/\`job_db_inx\`/seq}
changed=${changed/\`id_job\`/seq}
changed=${changed/\`id_user\`/10000 + seq MOD $users}
for time in time_{submit,eligible,start,end}; do changed=${changed/\`$time\`/$time - $apart * ($jobs + 100 - seq)}; done
sql 'SET GLOBAL innodb_buffer_pool_size = 1024 * 1024 * 1024'
sql "SET foreign_key_checks = 0, unique_checks = 0;
	INSERT INTO lab_job_table ($columns) SELECT $changed FROM lab_job_table, seq_2_to_$jobs" &
rows=$!
/opt/lab/data/archive.test -test.run '^$' -test.bench '^BenchmarkFill$' -test.benchtime 1x -fill \
	"{\"Dir\": \"$archive\", \"User\": \"archivist\", \"Jobs\": $jobs, \"Users\": $users, \"Loose\": $loose, \"Apart\": $apart}"
wait $rows

# peak_of COMMAND... runs it, and sets took, and mib to the sum of the peaks of it, its worker and the largest sacct.
# The worker's pages from files are left out, as they are those of the command.
peak_of() {
	local began=$EPOCHREALTIME command pid
	"$@" &
	command=$!
	while [[ -e /proc/$command ]]; do
		for pid in $command $(pgrep -P $command); do
			awk -v own=$((pid == command)) '/^Name/ { name = own ? "command" : $2 == "exe" ? "worker" : $2 }
				/^VmHWM/ { peak = $2 } /^RssFile/ { print name, peak - (name == "worker") * $2 }' \
				"/proc/$pid/status" 2>/dev/null || true
		done
		sleep 0.1
	done >peaks
	wait $command
	took=$(calc "$EPOCHREALTIME - $began")
	each=$(awk '$2 > kib[$1] { kib[$1] = $2 } END { for (name in kib) print name, int(kib[name] / 1024) }' peaks | sort)
	mib=$(awk '{ sum += $2 } END { print sum }' <<<"$each")
	each=$(xargs <<<"$each")
}

say "pack and du"
peak_of stepwatt archive pack --older-than 0
echo "COST archive pack of the last $loose jobs, into the packs of $users users: $took s and $mib MiB."
peak_of stepwatt archive du --json >du.json
equal "$(jq '.total.jobs' du.json)" "$jobs"
inodes=$(find $archive | wc -l)
equal "$(jq '.total.inodes' du.json)" "$inodes"
echo "COST archive du: $took s. $jobs jobs take $inodes inodes, or $(calc "$inodes / $jobs") each," \
	"and $(($(jq '.total.bytes' du.json) / 1048576)) MiB."

say "show"
for i in {1..20}; do
	job=$((jobs * i / 20))
	timed stepwatt show --socket /nowhere $job >shown
	grep -q "^Job $job\b" shown
	echo "$took" >>show-seconds
done
slowest=$(sort -n show-seconds | tail -n 1)
echo "COST show of each of 20 packed jobs: a median of $(sort -n show-seconds | sed -n 10p) s, and at worst $slowest s."

say "report"
period=(-a -S "now-$((apart * jobs / 86400 + 2))days")
missed=0
for key in account job; do
	peak_of stepwatt report "${period[@]}" --by $key --no-archive --csv >plain.csv
	plain=$took
	echo "COST report --by $key without the archive: $plain s and $mib MiB ($each)."
	peak_of stepwatt report "${period[@]}" --waste --by $key --csv >waste.csv
	echo "COST report --waste --by $key: $took s, against a target of $(calc "2 * $plain + 20") s, and $mib MiB ($each)."
	# Every job's busyness must have come from the archive.
	equal "$(awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i }
		NR > 1 { runs += $at["runs"]; unknown += $at["unknown_busy_runs"] } END { print at["unknown_busy_runs"] ? runs - unknown : "" }' \
		waste.csv)" "$jobs"
	at_most "$took" "2 * $plain + 20" && at_most "$mib" 100 || missed=1
done

say "prune"
peak_of stepwatt archive prune --older-than "$((apart * jobs * 3 / 4 / 60))min"
echo "COST archive prune of a quarter of the jobs: $took s and $mib MiB."

at_most "$slowest" 0.1
at_most "$inodes" "0.05 * $jobs"
equal $missed 0
