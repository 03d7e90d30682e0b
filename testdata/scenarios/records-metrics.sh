# promtool accepts the metrics and the rules, and a real Prometheus answers the dashboard.
# only on: 24.11
four_gpus nvidia
simulate_host rapl acpi
start_sidecar
cluster_up
scrape() { curl -sf --unix-socket /run/stepwatt/status.sock http://stepwatt/metrics; }

say "no port is open unless it is asked for, and it shows no job unless told to"
not eval 'ss -Hltnp | grep stepwatt'
gpusim set nvidia0 limit=300
sbatch --gres=gpu:2 --wrap 'MEGABYTES=8000 exec gpusim burn 300 1000 nvidia0'
loaded nvidia0 300
mkdir /run/lab/archive && chown archivist /run/lab/archive
for show_jobs in false true; do
	stop_sidecar
	configure '[metrics]' 'listen = "127.0.0.1:9820"' "show_jobs = $show_jobs" '[archive]' 'dir = "/run/lab/archive"' \
		'user = "archivist"' '[power]' 'enabled = true' 'node_cap_watts = 1500'
	start_sidecar
	eventually listening 9820
	curl -sf 127.0.0.1:9820/metrics >scraped
	equal "$(grep -q 'jobid="1"' scraped && echo true || echo false)" $show_jobs
done
not curl -sf 127.0.0.1:9820/v1/status

say "promtool"
scrape | promtool check metrics
promtool check rules /opt/lab/conf/prometheus/alerts.yml
promtool test rules /opt/lab/conf/prometheus/alerts.test.yml

say "Prometheus"
cat >prometheus.yml <<END
global: { scrape_interval: 1s, evaluation_interval: 1s }
rule_files: [/opt/lab/conf/prometheus/alerts.yml]
scrape_configs: [{ job_name: stepwatt, static_configs: [{ targets: ["127.0.0.1:9820"] }] }]
END
prometheus --config.file=prometheus.yml --storage.tsdb.path=/tmp/tsdb \
	--web.listen-address=127.0.0.1:9090 &>/var/log/prometheus.log &
ask() { curl -sf 127.0.0.1:9090/api/v1/query --data-urlencode "query=$1" | jq -er '.data.result[0].value[1]'; }
jq -r '.panels[].targets[]?.expr' /opt/lab/conf/prometheus/dashboard.json |
	sed 's/$__range\|$__rate_interval/1m/g; s/$instance/.*/g' >queries
at_most 12 "$(wc -l <queries)"
while read -r query; do PATIENCE=60 eventually ask "$query" || fail "no answer to $query"; done <queries
grep -o 'stepwatt_[a-z_]*' /opt/lab/conf/prometheus/alerts.yml | sort -u |
	while read -r metric; do eventually ask "$metric"; done
eventually gives $((300 + 2 * $(idle_watts))) ask 'stepwatt_job_power_watts{jobid="1"}'
eventually eval 'near "$(ask "sum(rate(stepwatt_gpu_energy_joules_total[5s]))")" $((300 + 4 * $(idle_watts))) 3'

say "a job's series go when it does"
scancel 1
eventually not ask '{jobid="1"}'
ask stepwatt_gpu_power_watts
