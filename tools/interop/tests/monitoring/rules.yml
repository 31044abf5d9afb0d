# For `promtool test rules`.
rule_files: [../../../../tuning/monitoring/alerts.yml]
tests:
  - name: an ensemble loses its quorum after five minutes, while another stays well
    interval: 1m
    input_series:
      - {series: 'up{job="zabra", instance="a"}', values: 1x10}
      - {series: 'up{job="zabra", instance="b"}', values: 1x4 0x5}
      - {series: 'zabra_serving{job="zabra", instance="a"}', values: 1x4 0x5}
      - {series: 'up{job="zabra-2", instance="c"}', values: 1x10}
      - {series: 'zabra_serving{job="zabra-2", instance="c"}', values: 1x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 4m, exp_samples: []}
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="ZabraDown", job="zabra"}', value: 1}
          - {labels: '{alertname="ZabraHasNoLeader", job="zabra"}', value: 1}
          - {labels: '{alertname="ZabraMemberNotServing", job="zabra"}', value: 1}

  - name: one server has every other trouble, and another none
    interval: 30s
    input_series:
      - {series: 'synced_followers{instance="bad"}', values: 1x40}
      - {series: 'quorum_size{instance="bad"}', values: 3x40}
      - {series: 'looking_count{instance="bad"}', values: 0+1x40}
      - {series: 'zabra_replica_lag{instance="bad"}', values: 200000x40}
      - {series: 'fsynctime_sum{instance="bad"}', values: 0+800x40}
      - {series: 'fsynctime_count{instance="bad"}', values: 0+10x40}
      - {series: 'updatelatency{instance="bad", quantile="0.99"}', values: 300x40}
      - {series: 'zabra_thread_cpu_seconds_total{instance="bad", thread="pipeline"}', values: 0+29x40}
      - {series: 'open_file_descriptor_count{instance="bad"}', values: 900x40}
      - {series: 'max_file_descriptor_count{instance="bad"}', values: 1024x40}
      - {series: 'digest_mismatches_count{instance="bad"}', values: 0x20 1x20}
      - {series: 'zabra_audit_lines_lost_total{instance="bad"}', values: 0x20 7x20}
      - {series: 'synced_followers{instance="good"}', values: 2x40}
      - {series: 'quorum_size{instance="good"}', values: 3x40}
      - {series: 'looking_count{instance="good"}', values: 9x20 10x20}
      - {series: 'fsynctime_sum{instance="good"}', values: 0+800x40}
      - {series: 'fsynctime_count{instance="good"}', values: 0+1000x40}
      - {series: 'zabra_thread_cpu_seconds_total{instance="good", thread="snapshots"}', values: 0+30x40}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="bad"}', value: 9}
