# An example. Replace the webhooks with your own receivers.
route:
  receiver: platform
  group_by: [alertname, namespace, workload_kind, workload, pool]
  group_wait: 30s
  group_interval: 5m
  routes:
    - {matchers: [severity="none"], receiver: nobody}
    - {matchers: [severity="info"], receiver: tickets, repeat_interval: 1d}
    - {matchers: [category="Workload"], receiver: workload-owners}
    - {matchers: [category="Azure"], receiver: subscription-owners}

inhibit_rules:
  # The page for the quota, subnet or pool stands for every workload that it holds up.
  - source_matchers: [alertname="ProvdiagWorkloadHasSharedCause"]
    target_matchers: [alertname=~"ProvdiagWorkloadBlocked|ProvdiagWorkloadStuck"]
    equal: [namespace, workload_kind, workload]
  - source_matchers: [alertname="ProvdiagWorkloadBlocked"]
    target_matchers: [alertname="ProvdiagWorkloadStuck"]
    equal: [namespace, workload_kind, workload]

receivers:
  - name: nobody
  - name: tickets
    webhook_configs: [{url: "http://tickets.example/capacity"}]
  - name: platform
    webhook_configs: [{url: "http://pager.example/platform"}]
  - name: workload-owners
    webhook_configs: [{url: "http://pager.example/workload-owners"}]
  - name: subscription-owners
    webhook_configs: [{url: "http://pager.example/subscription-owners"}]
