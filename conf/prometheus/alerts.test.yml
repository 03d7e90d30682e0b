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
