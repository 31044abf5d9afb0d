# Prometheus rules for Zabra. They expect one scrape job for each ensemble, with "zabra" in its name.
groups:
  - name: zabra
    rules:
      - alert: ZabraDown
        expr: up{job=~".*zabra.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check its process and its log."

      - alert: ZabraHasNoLeader
        expr: >-
          count by (job) (up{job=~".*zabra.*"}) unless on (job) zabra_serving == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.job }} takes writes. Bring back a majority of its voters."

      - alert: ZabraMemberNotServing
        expr: zabra_serving == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs but has not joined. Its log says what it waits for."

      - alert: ZabraVoterMissing
        expr: synced_followers + 1 < quorum_size
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The leader {{ $labels.instance }} lacks a voter, so fewer failures can be survived."

      - alert: ZabraFrequentElections
        expr: increase(looking_count[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its leader. Check the network and leaderTimeoutMs."

      - alert: ZabraReplicaLags
        expr: zabra_replica_lag > 100000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.member }} is far behind. Check its log disk and its link."

      - alert: ZabraSlowLogDisk
        expr: rate(fsynctime_sum[2m]) / rate(fsynctime_count[2m]) > 50
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A flush takes over 50 ms on {{ $labels.instance }}. Run zabra doctor there."

      - alert: ZabraSlowWrites
        expr: updatelatency{quantile="0.99"} > 250
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One write in a hundred takes over 250 ms on {{ $labels.instance }}."

      - alert: ZabraThreadSaturated
        expr: rate(zabra_thread_cpu_seconds_total{thread=~"pipeline|connections-.*"}[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The thread {{ $labels.thread }} on {{ $labels.instance }} has no time to spare."

      - alert: ZabraFilesRunningOut
        expr: open_file_descriptor_count / max_file_descriptor_count > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse clients. Raise its limit on open files."

      - alert: ZabraDigestMismatch
        expr: increase(digest_mismatches_count[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} saw members disagree on the data. Read every member's log."

      - alert: ZabraAuditLinesLost
        expr: increase(zabra_audit_lines_lost_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The audit log's disk on {{ $labels.instance }} is full or too slow."
