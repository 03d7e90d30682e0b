# The node's budget bounds the sum of the limits at every write, survives a crash, and ends by itself.
# only on: 24.11 26.05
four_gpus nvidia
power
start_sidecar
cluster_up
budget() { stepwatt power --json | jq -er "$1"; }

say "a dry run writes nothing"
occupy --gres=gpu:2
stepwatt power limit 1000 --dry-run
gives '' writes
budget '.budget_watts == null'

say "it lowers before it raises"
power 'node_cap_watts = 1000'
limits_become 400/400/100/100
forget_writes
gives 300/300/300/100 srun --gres=gpu:1 controls.sh limit
limits_become 400/400/100/100
sums_within 1000
eventually record 2 '.caps[] | select(.by == "budget" and .watts == 300)'
stepwatt show 2 | grep "asked by the site for the node's budget"
vacate 1
drained_of_jobs

say "an afternoon, through a crash"
power
limits_become 400/400/400/400
occupy --gres=gpu:1 --stepwatt=power-cap=150
occupy --gres=gpu:3
stepwatt power limit 1000 --for 4h
limits_are 150/283/283/283
forget_writes
stop_sidecar KILL
start_sidecar
eventually budget '.budget_watts == 1000 and .budget_until != null and any(.gpus[]; .by == "job")'
limits_become 150/283/283/283
sums_within 1000
stepwatt status | grep 'budget of 1,000 W until'
stepwatt power limit 1000 --for 2s
limits_become 150/400/400/400
budget '.budget_watts == null'

say "a percentage is of the baselines"
vacate 3
eventually record 3 '.caps[] | select(.by == "job" and .watts == 150 and .seconds > 2)'
occupy --gres=gpu:1
stepwatt power limit 80% --until "$(date -d '1 hour' +%H:%M)"
limits_are 320/320/320/320
stepwatt power limit off
limits_are 400/400/400/400

say "a GPU that cannot be written counts in full"
gpusim set nvidia3 writes=refused
stepwatt power limit 1000
limits_are 200/200/200/400
gpusim set nvidia3 writes=ok
limits_become 250/250/250/250

say "off fails while a GPU keeps the budget's limit"
gpusim set nvidia3 writes=refused
not stepwatt power limit off 2>said
grep 'some GPUs keep its limits' said
limits_are 400/400/400/250
gpusim set nvidia3 writes=ok
limits_become 400/400/400/400

say "too little: the command fails, and jobs still run"
not stepwatt power limit 300 2>said
grep '100 W over' said
gives 100/100/100/100 srun --jobid="$job" --overlap controls.sh limit
curl -sf --unix-socket /run/stepwatt/status.sock http://stepwatt/metrics | grep -x 'stepwatt_power_over_budget_watts 100'
stepwatt status | grep '^warning: the power budget cannot be met'

say "turned off, every GPU returns to its baseline"
configure '[power]' 'enabled = false'
limits_become 400/400/400/400
