# For `promtool test rules`. Each node has one kind of trouble, or none.
rule_files: [../../etc/gpuvet.rules.yml]
evaluation_interval: 5m

tests:
  - interval: 5m
    input_series:
      - { series: 'gpuvet_held{instance="healthy"}', values: 0+0x320 }
      - { series: 'gpuvet_storm{instance="healthy"}', values: 0+0x320 }
      - { series: 'gpuvet_blind{instance="healthy"}', values: 0+0x320 }
      - { series: 'gpuvet_paused{instance="healthy"}', values: 0+0x320 }
      - { series: 'gpuvet_gpus{instance="healthy"}', values: 8+0x320 }
      - { series: 'gpuvet_last_look_timestamp_seconds{instance="healthy"}', values: 0+300x320 }

      - { series: 'gpuvet_held{instance="broken"}', values: 1+0x320 }
      - series: 'gpuvet_hold_since_timestamp_seconds{instance="broken",check="remap",gpu="0000:4c:00",remedy="service"}'
        values: 1+0x320
      - { series: 'gpuvet_held{instance="stuck"}', values: 1+0x320 }
      - series: 'gpuvet_hold_since_timestamp_seconds{instance="stuck",check="xid",gpu="0000:4c:00",remedy="reset"}'
        values: 1+0x320
      - { series: 'gpuvet_held{instance="repaired"}', values: 1+0x6 0+0x313 }

      - { series: 'gpuvet_storm{instance="spared1"}', values: 1+0x6 0+0x313 }
      - { series: 'gpuvet_storm{instance="spared2"}', values: 1+0x6 0+0x313 }
      - { series: 'gpuvet_blind{instance="blind"}', values: 1+0x320 }

      - { series: 'gpuvet_warning{instance="hot",check="thermal",gpu="0000:4c:00"}', values: 1+0x320 }
      - { series: 'gpuvet_warning{instance="cooled",check="thermal",gpu="0000:4c:00"}', values: 1+0x100 stale _x9 1+0x209 }

      - { series: 'gpuvet_gpus{instance="silent"}', values: 8+0x320 }
      - { series: 'gpuvet_last_look_timestamp_seconds{instance="silent"}', values: 0+0x320 }
      - { series: 'gpuvet_gpus{instance="no-gpus"}', values: 0+0x320 }
      - { series: 'gpuvet_last_look_timestamp_seconds{instance="no-gpus"}', values: 0+0x320 }

      - { series: 'gpuvet_paused{instance="paused"}', values: 1+0x320 }
      - series: 'gpuvet_dry_run_hold_since_timestamp_seconds{instance="paused",check="nvlink",gpu="",remedy="reset"}'
        values: 1+0x320
      - { series: 'gpuvet_paused{instance="canary"}', values: 0+0x320 }
      - series: 'gpuvet_dry_run_hold_since_timestamp_seconds{instance="canary",check="nvlink",gpu="",remedy="reset"}'
        values: 1+0x320

    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - &service { labels: '{alertname="GpuvetNeedsService",instance="broken"}', value: 1 }
          - { labels: '{alertname="GpuvetStorm"}', value: 1 }
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - *service
          - &blind { labels: '{alertname="GpuvetBlind",instance="blind"}', value: 1 }
          - &silent { labels: '{alertname="GpuvetSilent",instance="silent"}', value: 1 }
          - &canary { labels: '{alertname="GpuvetWouldHold",instance="canary"}', value: 1 }
      - expr: *firing
        eval_time: 25h
        exp_samples:
          - *service
          - *blind
          - *silent
          - *canary
          - { labels: '{alertname="GpuvetHeldTooLong",instance="stuck"}', value: 1 }
          - { labels: '{alertname="GpuvetPausedTooLong",instance="paused"}', value: 1 }
          - { labels: '{alertname="GpuvetWarningStands",instance="hot"}', value: 1 }

    alert_rule_test:
      - alertname: GpuvetStorm
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "drain.budget is spent, and suspect nodes are taking jobs: 2"
              description: Many nodes look faulty at once. Look for a common cause, such as a driver update.
