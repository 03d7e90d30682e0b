# report ranks waste, and a month's statements add up to its total and to the meters, at the prices of their time.
second_node
for minor in 0 1 2 3; do gpusim add nvidia$minor; done
for minor in 4 5 6; do on n2 gpusim add nvidia$minor; done
printf '%s\n' 'NodeName=n1 Name=gpu File=/dev/nvidia[0-3]' 'NodeName=n2 Name=gpu File=/dev/nvidia[4-6]' >/etc/slurm/gres.conf
node n1 gpu:4
node n2 gpu:3
mkdir /run/lab/archive && chown archivist /run/lab/archive
site=('[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"' '[factors]' 'price_per_kwh = 3600' 'currency = "EUR"')
configure "${site[@]}"
# shellcheck disable=SC2016
PATIENCE=400 eventually eval '[[ $(date -d "5 minutes" +%m) == $(date +%m) ]]' # it must all be in one month
month=$(date +%Y-%m)
start_sidecar n1
start_sidecar n2
cluster_up
sacctmgr -i add account science
sacctmgr -i add account physics,biology parent=science
report() { stepwatt report -a -S now-1hour --json "${@:2}" | jq -er "$1"; }
keys() { report '[.rows[].key] | join(" ")' "$@"; }

say "jobs that use all, none and half of their GPUs, beside one that goes on"
formula='=1+1;@sum(a1)' markup="<b>'x',&y</b>"
sbatch -w n1 --gres=gpu:1 -A physics --wrap 'until [ -e /tmp/reported ]; do sleep 0.2; done'
eventually status '.jobs[] | select(.job == 1)'
sbatch -N 2 --gres=gpu:1 -A physics --wrap 'srun gpusim burn 300 10'
as user2 sbatch -N 2 --gres=gpu:1 -A "$formula" -J "$markup" --wrap 'srun sleep 10; exit 1'
sbatch -N 2 --gres=gpu:1 -A biology --wrap 'srun -N 1 -n 1 gpusim burn 300 10'
sbatch -w n2 -A science -J 'a"b' --wrap true
all=$(charged 2) none=$(charged 3) half=$(charged 4)
charged 5
total=$((all + none + half))
eventually report '.total | .runs == 3 and .partial_runs == 0 and .unknown_busy_runs == 0' --waste

say "the worst is first"
stepwatt report -a --waste --by user -S now-1hour
equal "$(keys --waste --by job)" '3 4 2'
equal "$(keys --waste --by job --sort -busy)" '2 4 3'
equal "$(keys --waste --by account)" "$formula biology physics"
equal "$(report '[.rows[] | "\(.key) \(.worst_job)"] | sort | join(" ")' --waste --by user)" 'user1 4 user2 3'
report '.total | .mean_busy_percent == 0 and .idle_gpu_hours == .gpu_hours' --waste -j 3
near "$(report .total.idle_joules --waste -j 3)" "$none" 0 2

say "every grouping adds up to sacct"
stepwatt report -a -S now-1hour --by account,user --tree
for by in account account,user month,qos day,node node,job; do
	equal "$(report '"\([.rows[].joules] | add) \(.total.joules)"' --by $by)" "$total $total"
done
equal "$(report '[.subtotals[].joules] | add' --by account,user)" $total
equal "$(keys --by node --sort key)" 'n1 n2'
equal "$(report '.rows[] | select(.key == "science") | "\(.joules) \(.own_runs)"' --tree)" "$((all + half)) 1"
equal "$(report .total.joules --tree -A science --by user)" $((all + half))
equal "$(keys --by job --state failed)" 3
equal "$(keys --by job --gpu-only --sort key)" '2 3 4'

say "and to the meters"
eventually report '.reconciliation | .nodes == 2 and (.gpus | .unread_joules == 0 and .went_on_joules > 0)'
stepwatt report -a --month "$month" --json | jq .reconciliation | tee reconciled
gpus() { jq -er ".gpus | $1" reconciled; }
equal "$(gpus .ended_joules)" $total
near "$(gpus .job_joules)" "$(gpus '.ended_joules + .went_on_joules')" 1 200
near "$(gpus .measured_joules)" "$(gpus '.job_joules + .unallocated_joules')" 0 1
gpus '.unallocated_joules > 0'
equal "$(jq -r '.crossing[] | "\(.reason): \(.first[].job)"' reconciled)" 'went on after the period: 1'

say "a run that crosses an edge is divided between the periods"
edge=$(SLURM_TIME_FORMAT=%s sacct -nXP -j 2,3,4 -o End | sort | head -n 1)
edge=$(date -d "@$((edge - 1))" +%FT%T)
balance() { stepwatt report -a --json "${@:2}" | jq -er ".reconciliation | $1"; }
balance '.crossing[] | select(.reason == "began before the period") | any(.first[]; .job == "2")' -S "$edge"
between "$(balance .gpus.before_joules -S "$edge")" "$all / 4" $total

say "a new price leaves an old job's cost alone"
configure "${site[@]}" '[[factors.period]]' "from = $(date +%FT%T.%N)" 'price_per_kwh = 7200'
touch /tmp/reported
eventually eval "(( \$(date +%s) > $(date +%s) ))" # sacct has whole seconds
srun -w n2 --gres=gpu:1 gpusim burn 300 1
later=$(charged 6)
charged 1
near "$(report .total.cost -j 2)" "$all / 1000" 0.001
near "$(report .total.cost -j 6)" "$later / 500" 0.001
near "$(report '[.rows[].cost] | add' -j 2,3,4,6 --by account)" "$total / 1000 + $later / 500" 0.001
stepwatt report -j 2,3,4 --methods | grep -E 'The 3 runs .* GPU hours on .*A100.* kWh'

say "the statements add up"
stepwatt report -a --month "$month" --tree --html pages
cost_on() { sed -n 's|.*<small>Cost</small>\([0-9.]*\) EUR.*|\1|p' "$@" | paste -s -d +; }
near "$(cost_on pages/index.html)" "$(report .total.cost)" 0 0.01
near "$(calc "$(cost_on pages/account-{science,*~*}.html)")" "$(report .total.cost)" 0 0.02
near "$(cost_on pages/account-biology.html)" "$half / 1000" 0 0.01
grep -F '= Measured' pages/index.html

say "names stay text"
sacct -nXP -j 5 -o JobName | tee name
equal "$(report '.rows[0].name' -j 5)" "$(<name)"
stepwatt report -j 3 --csv -n | grep -F "3,\"<b>'x',&y</b>\",user2,'=1+1;'@sum(a1),"
stepwatt report -a -S now-1hour --waste --by account,user --csv | grep -F "'=1+1;'@sum(a1),user2,1,"
grep -F '&lt;b&gt;&#39;x&#39;,&amp;y&lt;/b&gt;' pages/account-*~*.html
not grep -F "<b>'x'" pages/*
