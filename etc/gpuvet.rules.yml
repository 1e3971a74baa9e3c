# Prometheus alerts for the metrics that gpuvet writes to paths.metrics-file.
# docs/monitoring.md explains each, and docs/runbook.md says what to do.
#
# A drain is routine, so none pages by itself. These fire when a node needs a person, or when
# gpuvet is not protecting it.
groups:
  - name: gpuvet
    rules:
      - alert: GpuvetNeedsService
        expr: gpuvet_hold_since_timestamp_seconds{remedy="service"}
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} needs a person: check {{ $labels.check }} {{ $labels.gpu }}"
          description: No reset or reboot will end this hold. Run gpuvet status on the node.

      - alert: GpuvetHeldTooLong
        expr: >-
          gpuvet_held == 1
          unless ignoring (check, gpu, remedy) gpuvet_hold_since_timestamp_seconds{remedy="service"}
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has been held for two hours"
          description: Its jobs may still be running, or no repair is allowed. Run gpuvet status on the node.

      - alert: GpuvetStorm
        expr: count without (instance) (gpuvet_storm == 1)
        labels:
          severity: critical
        annotations:
          summary: "drain.budget is spent, and suspect nodes are taking jobs: {{ $value }}"
          description: Many nodes look faulty at once. Look for a common cause, such as a driver update.

      # gpuvet_gpus is 0 on a node without GPUs, which gpuvet never looks at.
      - alert: GpuvetSilent
        expr: time() - gpuvet_last_look_timestamp_seconds > 3600 and gpuvet_gpus > 0
        labels:
          severity: warning
        annotations:
          summary: "gpuvet has not looked at {{ $labels.instance }} for an hour"
          description: The health check is not running, or its configuration is broken. Run gpuvet doctor on the node.

      - alert: GpuvetBlind
        expr: gpuvet_blind == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "gpuvet cannot read NVML or the kernel log on {{ $labels.instance }}"
          description: Jobs start there unchecked. Run gpuvet check on the node.

      - alert: GpuvetWarningStands
        expr: gpuvet_warning == 1
        for: 1d
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} has had a warning for a day: check {{ $labels.check }} {{ $labels.gpu }}"
          description: Jobs still start there, and may run slowly. Run gpuvet check on the node.

      - alert: GpuvetPausedTooLong
        expr: gpuvet_paused == 1
        for: 1d
        labels:
          severity: info
        annotations:
          summary: "gpuvet has been paused on {{ $labels.instance }} for a day"
          description: Faults drain nothing there. When the work is done, run gpuvet pause --end.

      - alert: GpuvetWouldHold
        expr: gpuvet_dry_run_hold_since_timestamp_seconds unless ignoring (check, gpu, remedy) gpuvet_paused == 1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "outside dry-run mode, {{ $labels.instance }} would be drained: check {{ $labels.check }} {{ $labels.gpu }}"
          description: Jobs still start there. Run gpuvet status on the node.
