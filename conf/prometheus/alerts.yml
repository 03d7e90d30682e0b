# Prometheus rules for a scrape job named "stepwatt".
groups:
  - name: stepwatt
    rules:
      - alert: StepwattDown
        expr: up{job="stepwatt"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The sidecar on {{ $labels.instance }} is down, so its jobs are not metered." }
      - alert: StepwattNodeUnfit
        expr: stepwatt_faults > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} has a lost or clogged GPU: run `stepwatt check` there." }
      - alert: StepwattSensorDead
        expr: stepwatt_gpu_health{health=~"stale|lost"} == 1
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.gpu }} on {{ $labels.instance }} is {{ $labels.health }}, and measures nothing." }
      - alert: StepwattSensorDegraded
        expr: stepwatt_gpu_health{health=~"degraded|paused"} == 1 or stepwatt_library_up == 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "A GPU on {{ $labels.instance }} is not metered as it should be: run `stepwatt status` there." }
      - alert: StepwattNodeMeterFailing
        # A meter that answers only now and then fails too, so this goes by a mean.
        expr: >-
          avg_over_time(stepwatt_host_source_up{kind="node"}[10m]) < 0.5
          or avg_over_time(stepwatt_host_source_warning{kind="node"}[10m]) > 0.5
          or stepwatt_host_warning == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The node meter of {{ $labels.instance }} is silent or in doubt, so host energy may be wrong: run `stepwatt status` there." }
      - alert: StepwattHostSensorDead
        expr: stepwatt_host_source_up{kind!="node"} == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.sensor }} on {{ $labels.instance }} measures nothing: run `stepwatt status` there." }
      - alert: StepwattCannotStore
        expr: stepwatt_store_up == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} keeps its records in memory only." }
      - alert: StepwattCannotArchive
        expr: stepwatt_archive_up == 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot write to the archive." }
      - alert: StepwattGPUUnused
        # With metrics.show_jobs, there is one alert for each job that holds the GPU.
        expr: >-
          (stepwatt_job_gpu_info and on (instance, gpu) stepwatt_gpu_utilization_ratio == 0)
          or on (instance, gpu) (stepwatt_gpu_utilization_ratio == 0 and stepwatt_gpu_allocated == 1)
        for: 1h
        labels: { severity: info }
        annotations:
          summary: >-
            {{ if $labels.jobid }}Job {{ $labels.jobid }} of {{ $labels.user }}{{ else }}A job{{ end }}
            has held {{ $labels.gpu }} on {{ $labels.instance }} for an hour without using it.
      - alert: StepwattBudgetNotMet
        expr: stepwatt_power_over_budget_watts > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The GPUs' limits on {{ $labels.instance }} are {{ $value }} W over its budget: run `stepwatt power` there." }
      - alert: StepwattLimitNotSet
        expr: stepwatt_gpu_power_limit_problem == 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The power limit of {{ $labels.gpu }} on {{ $labels.instance }} cannot be set: run `stepwatt power` there." }
