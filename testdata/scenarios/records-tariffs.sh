# Dated factors and a file of prices: the summary, show and report agree, and a new price leaves an old job alone.
two_nodes
mkdir /run/lab/archive && chown archivist /run/lab/archive
site=('[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"' '[factors]' 'price_per_kwh = 3600' 'currency = "EUR"')
configure "${site[@]}"
start_sidecar n1
start_sidecar n2
cluster_up
show() { as user1 stepwatt show "$@"; }
billed() { as user1 stepwatt report -j "$1" --json | jq -e .total.cost; }
shown() { show "$1" --json | jq -e 'map(select(.step == null) | .footprint.cost) | add'; }
explained() { show "$1" --explain | awk '$1 == "=" && $3 == "EUR" { gsub(",", ""); print $2 }'; }
nodes_archived() { compgen -G "/run/lab/archive/records/*/0/$1/job.*.json" | wc -l; }

say "at a fixed price, 1,000 J cost 1 EUR"
srun -N 2 --gres=gpu:1 gpusim burn 300 1
joules=$(charged 1)
eventually gives 2 nodes_archived 1
near "$(billed 1)" "$(calc "$joules / 1000")" 0 0.00001

say "a new price, which changes every second"
from=$(($(date +%s) + 1))
for ((second = from; second < from + 600; second++)); do echo "$second,$((7200 * (1 + second % 2)))"; done >/tmp/prices.csv
configure "${site[@]}" '[[factors.period]]' "from = $(date -d "@$from" +%FT%T%:z)" 'price_file = "/tmp/prices.csv"' \
	'carbon_grams_per_kwh = 400' 'carbon_source = "a guess"' 'pue = 1.5'
until (($(date +%s) > from)); do sleep 0.1; done
srun -N 2 --gres=gpu:1 gpusim burn 300 3
srun -w n1 --gres=gpu:1 --stepwatt=summary gpusim burn 300 2 2>&1 | tee out
grep 'cost: .* EUR at a mean of .* (prices.csv), weighed by the power curve, with a PUE of 1.5' out
newer=$(charged 2)
eventually gives 2 nodes_archived 2
between "$(billed 2)" "1.5 * 2.4 * $newer / 1000" "1.5 * 3.6 * $newer / 1000"
near "$(explained 2)" "$(billed 2)" 0 0.00001
near "$(shown 2)" "$(billed 2)" 0 0.01 # sacct has whole joules
show 2 --html page.html
grep -qF '(prices.csv), weighed by the power curve' page.html
show 2 --methods | tee methods
grep -q 'Job 2 ran on 1 × .*A100.* and 1 × .*MI210 in 2 nodes.* at 400 g/kWh (a guess), with a PUE of 1.5' methods
as user1 stepwatt report -j 2 --methods | grep -F 'at 400 g/kWh (a guess), with a PUE of 1.5'

LD_LIBRARY_PATH=$doubles stepwatt run --json run.json -- sleep 1
near "$(jq -e '.footprint.co2e_kg * 3600000 / 1.5 / 0.4' run.json)" "$(jq -e .joules run.json)" 0 0.01

say "the old job's cost has not changed"
near "$(billed 1)" "$(calc "$joules / 1000")" 0 0.00001
near "$(explained 1)" "$(billed 1)" 0 0.00001

say "a bad file is named, and jobs run"
echo 'soon,1' >>/tmp/prices.csv
not show 2 >out 2>&1
grep 'Cost: *unknown, as prices.csv could not be read' out
grep 'prices.csv:601: "soon" is not a time' out
complains 'prices.csv:601' stepwatt report -j 2
stepwatt report -j 1 2>notes
grep 'no run of this report needs .*prices.csv:601' notes
show 1 | grep 'at 3600 EUR per kWh'
configure "$(</etc/stepwatt/stepwatt.toml)"
srun -w n1 --gres=gpu:1 --stepwatt=summary gpusim burn 300 1 2>&1 | grep 'cost: unknown, as prices.csv could not be read'
