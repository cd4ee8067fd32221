# Example alerts. Every web process reports the same numbers, so each rule takes the maximum over instances.
# Where the scrape target has a cluster label of its own, Prometheus renames Zonewise's to exported_cluster. So the
# rules group by both, and put the cluster's name in Zonewise into the label mirrored_cluster.
groups:
  - name: zonewise-placement
    rules:
      # The finding and not the result, because it leaves out what is muted and what only falls with another workload.
      - alert: ZonewiseObjectiveMissed
        expr: max by (cluster, exported_cluster, workload_namespace, kind, workload) (zonewise_workload_finding{code="objective-missed"})
        for: 15m
        labels: {severity: critical, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} in {{ or $labels.exported_cluster $labels.cluster }} misses its objective for the loss of a zone."

      - alert: ZonewiseObjectivesUnknown
        expr: max by (cluster, exported_cluster) (zonewise_objectives{result="unknown"}) > 0
        for: 1h
        labels: {severity: warning, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "{{ $value }} objectives in {{ or $labels.exported_cluster $labels.cluster }} cannot be judged."

      - alert: ZonewiseExemptionEnding
        expr: |
          min by (cluster, exported_cluster, workload_namespace) (zonewise_workload_exemption_end_timestamp_seconds) - time() < 7 * 86400
        labels: {severity: warning, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "An exemption in {{ $labels.workload_namespace }} of {{ or $labels.exported_cluster $labels.cluster }} ends within a week."

      - alert: ZonewiseCriticalFinding
        expr: max by (cluster, exported_cluster, workload_namespace, kind, workload, code) (zonewise_workload_finding{severity="critical", code!="objective-missed"})
        for: 15m
        labels: {severity: critical, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} in {{ or $labels.exported_cluster $labels.cluster }} has {{ $labels.code }}."

      # The finding and not the raw skew, because it knows the workload's own maxSkew and whether it is muted.
      - alert: ZonewiseSkewExceeded
        expr: |
          max by (cluster, exported_cluster, workload_namespace, kind, workload) (zonewise_workload_finding{code="skew-exceeded"})
          unless max by (cluster, exported_cluster, workload_namespace, kind, workload) (zonewise_workload_rolling)
        for: 30m
        labels: {severity: warning, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} in {{ or $labels.exported_cluster $labels.cluster }} is over its maxSkew."

      - alert: ZonewiseZoneLossWouldStrandPods
        expr: max by (cluster, exported_cluster, zone) (zonewise_zone_loss_pending_pods) > 0
        for: 1h
        labels: {severity: warning, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "Losing {{ $labels.zone }} in {{ or $labels.exported_cluster $labels.cluster }} would leave {{ $value }} pods with no node."

      - alert: ZonewiseZoneFailing
        expr: max by (cluster, exported_cluster, zone) (zonewise_zone_failing) == 1
        for: 2m
        labels: {severity: critical, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "A third or more of the nodes in {{ $labels.zone }} of {{ or $labels.exported_cluster $labels.cluster }} have failed, or all are gone."

  - name: zonewise-itself
    rules:
      - alert: ZonewiseDown
        expr: absent(up{job="zonewise"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Zonewise cannot be scraped. It is down, or the token has expired.

      - alert: ZonewiseMirrorStale
        expr: max by (cluster, exported_cluster) (zonewise_mirror_stale) == 1
        for: 5m
        labels: {severity: warning, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "Zonewise has no fresh data on {{ or $labels.exported_cluster $labels.cluster }}, so its findings there are out of date."

      - alert: ZonewiseJobFailed
        expr: max by (cluster, exported_cluster, action) (increase(zonewise_jobs_total{state="failed"}[15m])) > 0
        labels: {severity: warning, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "A job ({{ $labels.action }}) failed in {{ or $labels.exported_cluster $labels.cluster }}."

      - alert: ZonewiseJobNotStarted
        expr: max by (cluster, exported_cluster) (zonewise_oldest_open_job_age_seconds{state="queued"}) > 600
        labels: {severity: warning, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "A job for {{ or $labels.exported_cluster $labels.cluster }} has waited over 10 minutes for a worker."

      - alert: ZonewisePredictionsMiss
        expr: |
          sum by (cluster, exported_cluster) (max by (cluster, exported_cluster, action) (increase(zonewise_predictions_total{outcome="miss"}[6h]))) > 2.5
        labels: {severity: warning, mirrored_cluster: "{{ or $labels.exported_cluster $labels.cluster }}"}
        annotations:
          summary: "Three or more predictions missed in {{ or $labels.exported_cluster $labels.cluster }}. Its scheduler may differ from the model."

      - alert: ZonewiseNotificationsStuck
        expr: max by (destination) (zonewise_notifications_queued) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Notifications to {{ $labels.destination }} are not being delivered."
