# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'stepwatt_gpu_health{instance="n1",gpu="a",health="lost"}', values: 0 0 1x90 }
      - { series: 'stepwatt_gpu_health{instance="n1",gpu="b",health="ok"}', values: 1x90 }
      - { series: 'stepwatt_gpu_utilization_ratio{instance="n1",gpu="b"}', values: 0x90 }
      - { series: 'stepwatt_gpu_allocated{instance="n1",gpu="b"}', values: 1x90 }
      - { series: 'stepwatt_gpu_utilization_ratio{instance="n1",gpu="c"}', values: 0x90 }
      - { series: 'stepwatt_gpu_allocated{instance="n1",gpu="c"}', values: 0x90 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: sum by (alertname, gpu) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="StepwattSensorDead",gpu="a"}', value: 1 }
          - { labels: '{alertname="StepwattGPUUnused",gpu="b"}', value: 1 }
  - interval: 1m
    input_series:
      - { series: 'stepwatt_host_source_up{instance="well",kind="node"}', values: 1x30 }
      - { series: 'stepwatt_host_source_warning{instance="well",kind="node"}', values: 0x30 }
      - { series: 'stepwatt_host_warning{instance="well"}', values: 0x30 }
      - { series: 'stepwatt_host_source_up{instance="restarted",kind="node"}', values: 1x14 0 0 1x13 }
      - { series: 'stepwatt_host_source_up{instance="silent",kind="node"}', values: 1x4 0x25 }
      - { series: 'stepwatt_host_source_up{instance="fitful",kind="node"}', values: 1x4 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0 1 }
      - { series: 'stepwatt_host_source_warning{instance="stuck",kind="node"}', values: 0x4 1x25 }
      - { series: 'stepwatt_host_warning{instance="low"}', values: 0x4 1x25 }
      - { series: 'stepwatt_host_source_up{instance="no-rapl",kind="cpu"}', values: 1x4 0x25 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 8m
        exp_samples: []
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="StepwattNodeMeterFailing",instance="silent"}', value: 1 }
          - { labels: '{alertname="StepwattNodeMeterFailing",instance="fitful"}', value: 1 }
          - { labels: '{alertname="StepwattNodeMeterFailing",instance="stuck"}', value: 1 }
          - { labels: '{alertname="StepwattNodeMeterFailing",instance="low"}', value: 1 }
          - { labels: '{alertname="StepwattHostSensorDead",instance="no-rapl"}', value: 1 }
  - interval: 1m
    input_series:
      - { series: 'stepwatt_gpu_utilization_ratio{instance="n1",gpu="a"}', values: 0x90 }
      - { series: 'stepwatt_gpu_allocated{instance="n1",gpu="a"}', values: 1x90 }
      - { series: 'stepwatt_job_gpu_info{instance="n1",gpu="a",jobid="7",user="user1"}', values: 1x90 }
      # This job has only just begun to share the GPU.
      - { series: 'stepwatt_job_gpu_info{instance="n1",gpu="a",jobid="8",user="user2"}', values: _x60 1x30 }
      - { series: 'stepwatt_gpu_utilization_ratio{instance="n1",gpu="busy"}', values: 1x90 }
      - { series: 'stepwatt_job_gpu_info{instance="n1",gpu="busy",jobid="7",user="user1"}', values: 1x90 }
      - { series: 'stepwatt_job_gpu_info{instance="n1",gpu="mig",jobid="9",user="user1"}', values: 1x90 }
      - { series: 'stepwatt_gpu_utilization_ratio{instance="n2",gpu="a"}', values: 0x90 }
      - { series: 'stepwatt_gpu_allocated{instance="n2",gpu="a"}', values: 1x90 }
    alert_rule_test:
      - alertname: StepwattGPUUnused
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: info, instance: n1, gpu: a, jobid: "7", user: user1 }
            exp_annotations: { summary: Job 7 of user1 has held a on n1 for an hour without using it. }
          - exp_labels: { severity: info, instance: n2, gpu: a }
            exp_annotations: { summary: A job has held a on n2 for an hour without using it. }
  - interval: 1m
    input_series:
      - { series: 'stepwatt_power_over_budget_watts{instance="met"}', values: 0x10 100 0x20 }
      - { series: 'stepwatt_power_over_budget_watts{instance="over"}', values: 0x4 100x25 }
      - { series: 'stepwatt_gpu_power_limit_problem{instance="met",gpu="reset"}', values: 0x10 1 1 0x20 }
      - { series: 'stepwatt_gpu_power_limit_problem{instance="over",gpu="a"}', values: 0x4 1x25 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{ labels: '{instance="over"}', value: 1 }]
    alert_rule_test:
      - alertname: StepwattBudgetNotMet
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: over }
            exp_annotations: { summary: "The GPUs' limits on over are 100 W over its budget: run `stepwatt power` there." }
      - alertname: StepwattLimitNotSet
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: over, gpu: a }
            exp_annotations: { summary: "The power limit of a on over cannot be set: run `stepwatt power` there." }
