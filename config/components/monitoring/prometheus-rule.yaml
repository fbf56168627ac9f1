# Generated from config/monitoring/rules.yaml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: provdiag
  namespace: provdiag
spec:
  groups:
  - name: provdiag
    rules:
    - alert: ProvdiagWorkloadBlocked
      annotations:
        cause: "{{ range query (printf \"count by (reason) (provdiag_stuck_pod_since_timestamp_seconds{namespace=%q,workload_kind=%q,workload=%q})\" $labels.namespace $labels.workload_kind $labels.workload) | sortByLabel \"reason\" }}{{ .Labels.reason }} ({{ .Value }}) {{ end }}"
        command: >-
          kubectl -n {{ $labels.namespace }} get provisioningdiagnoses --field-selector
          spec.workload.name={{ $labels.workload }}
        incidents: kubectl get provisioningincidents --field-selector status.phase=Open
        runbook_url: docs/runbook.md
        summary: "{{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} cannot get nodes until someone acts"
      expr: |
        time() - min by (namespace, workload_kind, workload) (provdiag_workload_stuck_since_timestamp_seconds) > 300
        and on (namespace, workload_kind, workload) provdiag_stuck_pod_since_timestamp_seconds{state="Blocked",reason!="QueueCannotAdmit"}
      for: 1m
      keep_firing_for: 10m
      labels:
        category: Workload
        severity: warning
    - alert: ProvdiagWorkloadStuck
      annotations:
        cause: "{{ range query (printf \"count by (reason) (provdiag_stuck_pod_since_timestamp_seconds{namespace=%q,workload_kind=%q,workload=%q})\" $labels.namespace $labels.workload_kind $labels.workload) | sortByLabel \"reason\" }}{{ .Labels.reason }} ({{ .Value }}) {{ end }}"
        command: >-
          kubectl -n {{ $labels.namespace }} get provisioningdiagnoses --field-selector
          spec.workload.name={{ $labels.workload }}
        incidents: kubectl get provisioningincidents --field-selector status.phase=Open
        runbook_url: docs/runbook.md
        summary: "{{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} has had Pending pods for over 30 minutes"
      expr: |
        time() - min by (namespace, workload_kind, workload) (provdiag_workload_stuck_since_timestamp_seconds) > 1800
        unless (
          time() - min by (namespace, workload_kind, workload) (provdiag_stuck_pod_since_timestamp_seconds{reason!~"SchedulingGated|WaitingInQueue|QueueCannotAdmit"}) < 1800
          unless on (namespace, workload_kind, workload) provdiag_stuck_pod_since_timestamp_seconds{state!="Waiting",reason!="QueueCannotAdmit"}
        )
      for: 1m
      keep_firing_for: 10m
      labels:
        category: Workload
        severity: critical
    - alert: ProvdiagWorkloadMissingPods
      annotations:
        command: >-
          kubectl -n {{ $labels.namespace }} get provisioningdiagnoses --field-selector
          spec.workload.name={{ $labels.workload }}
        incidents: kubectl get provisioningincidents --field-selector status.phase=Open
        runbook_url: docs/runbook.md#provdiagworkloadmissingpods
        summary: "{{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} lacks {{ $value }} pods that are refused, or that no wait in its queue will bring"
      expr: |
        max by (namespace, workload_kind, workload) (provdiag_workload_missing_pods{reason!="WaitingInQueue"})
        or count by (namespace, workload_kind, workload) (provdiag_stuck_pod_since_timestamp_seconds{reason="QueueCannotAdmit"})
      for: 10m
      keep_firing_for: 10m
      labels:
        category: Workload
        severity: warning
    - alert: ProvdiagWorkloadHasSharedCause
      annotations:
        command: >-
          kubectl -n {{ $labels.namespace }} get provisioningdiagnoses --field-selector
          spec.workload.name={{ $labels.workload }}
        runbook_url: docs/runbook.md
        summary: >-
          Not for people. It inhibits a workload's own alerts where one of the alerts
          below covers its cause
      expr: |
        count by (namespace, workload_kind, workload) (provdiag_stuck_pod_since_timestamp_seconds{reason=~"QuotaExceeded|CapacityUnavailable|SkuNotAvailable|OfferingsUnavailable|SubnetFull|NodeClassNotFound|NodeClassNotReady|NodeNotRegistered|NodeNotInitialized|NodeDoesNotFitPod|NodePoolLimitReached|AgentPoolAtMaxCount"})
      keep_firing_for: 11m
      labels:
        category: Workload
        severity: none
    - alert: ProvdiagQuotaExceeded
      annotations:
        command: >-
          kubectl get provisioningdiagnoses -A --field-selector
          status.reason=QuotaExceeded
        incidents: >-
          kubectl get provisioningincidents --field-selector
          status.phase=Open,status.reason=QuotaExceeded
        runbook_url: docs/runbook.md#quotaexceeded
        summary: "Azure vCPU quota is spent: {{ $value }} pods wait for pool {{ $labels.pool }}"
      expr: sum by (pool) (provdiag_stuck_pods{reason="QuotaExceeded"}) > 0
      for: 5m
      keep_firing_for: 10m
      labels:
        category: Azure
        severity: critical
    - alert: ProvdiagCapacityUnavailable
      annotations:
        command: >-
          kubectl get provisioningdiagnoses -A | grep -E
          'CapacityUnavailable|SkuNotAvailable|OfferingsUnavailable'
        incidents: >-
          kubectl get provisioningincidents --field-selector status.phase=Open | grep -E
          'CapacityUnavailable|SkuNotAvailable|OfferingsUnavailable'
        runbook_url: docs/runbook.md#capacityunavailable
        summary: "Azure has none of the allowed sizes on offer: {{ $value }} pods wait for pool {{ $labels.pool }}"
      expr: >-
        sum by (pool)
        (provdiag_stuck_pods{reason=~"CapacityUnavailable|SkuNotAvailable|OfferingsUnavailable"}) > 0
      for: 10m
      keep_firing_for: 10m
      labels:
        category: Azure
        severity: critical
    - alert: ProvdiagSubnetFull
      annotations:
        command: kubectl get provisioningdiagnoses -A --field-selector status.reason=SubnetFull
        incidents: >-
          kubectl get provisioningincidents --field-selector
          status.phase=Open,status.reason=SubnetFull
        runbook_url: docs/runbook.md#subnetfull
        summary: "The subnet has no addresses for another node: {{ $value }} pods wait for pool {{ $labels.pool }}"
      expr: sum by (pool) (provdiag_stuck_pods{reason="SubnetFull"}) > 0
      for: 2m
      keep_firing_for: 10m
      labels:
        category: Azure
        severity: critical
    - alert: ProvdiagNodeClassUnusable
      annotations:
        command: >-
          kubectl get provisioningdiagnoses -A | grep -E
          'NodeClassNotFound|NodeClassNotReady'
        incidents: >-
          kubectl get provisioningincidents --field-selector status.phase=Open | grep -E
          'NodeClassNotFound|NodeClassNotReady'
        runbook_url: docs/runbook.md#nodeclassnotready
        summary: "The node class is missing or not Ready: {{ $value }} pods wait for pool {{ $labels.pool }}"
      expr: >-
        sum by (pool)
        (provdiag_stuck_pods{reason=~"NodeClassNotFound|NodeClassNotReady"}) > 0
      for: 5m
      keep_firing_for: 10m
      labels:
        category: NodePool
        severity: critical
    - alert: ProvdiagNodesNotJoining
      annotations:
        command: >-
          kubectl get provisioningdiagnoses -A | grep -E
          'NodeNotRegistered|NodeNotInitialized|NodeDoesNotFitPod'
        incidents: >-
          kubectl get provisioningincidents --field-selector status.phase=Open | grep -E
          'NodeNotRegistered|NodeNotInitialized|NodeDoesNotFitPod'
        runbook_url: docs/runbook.md#node
        summary: "New nodes do not become usable: {{ $value }} pods wait for pool {{ $labels.pool }}"
      expr: >-
        sum by (pool)
        (provdiag_stuck_pods{reason=~"NodeNotRegistered|NodeNotInitialized|NodeDoesNotFitPod"}) > 0
      for: 5m
      keep_firing_for: 10m
      labels:
        category: Node
        severity: critical
    - alert: ProvdiagLimitReached
      annotations:
        command: >-
          kubectl get provisioningdiagnoses -A | grep -E
          'NodePoolLimitReached|AgentPoolAtMaxCount'
        incidents: >-
          kubectl get provisioningincidents --field-selector status.phase=Open | grep -E
          'NodePoolLimitReached|AgentPoolAtMaxCount'
        runbook_url: docs/runbook.md#nodepoollimitreached
        summary: "The pool is at its limit: {{ $value }} pods wait for pool {{ $labels.pool }}"
      expr: >-
        sum by (pool)
        (provdiag_stuck_pods{reason=~"NodePoolLimitReached|AgentPoolAtMaxCount"}) > 0
      for: 10m
      keep_firing_for: 10m
      labels:
        category: NodePool
        severity: critical
    - alert: ProvdiagMaxReplicasOutOfReach
      annotations:
        command: >-
          provdiag capacity -n {{ $labels.namespace }} {{ $labels.workload_kind }}/{{
          $labels.workload }}
        runbook_url: docs/runbook.md#provdiagmaxreplicasoutofreach
        summary: "{{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} would fall {{ $value }} replicas short of its autoscaler's maximum"
      expr: |
        max by (namespace, workload_kind, workload) (provdiag_workload_wanted_replicas)
        - min by (namespace, workload_kind, workload) (provdiag_workload_reachable_replicas) > 0
      for: 30m
      keep_firing_for: 10m
      labels:
        category: Workload
        severity: info
    - alert: ProvdiagDown
      annotations:
        command: kubectl -n provdiag get pods
        runbook_url: docs/runbook.md#provdiagdown
        summary: No replica of provdiag is being scraped
      expr: absent(provdiag_build_info)
      for: 5m
      labels:
        category: Provisioner
        severity: warning
    - alert: ProvdiagLeaderless
      annotations:
        command: kubectl -n provdiag get lease provdiag
        runbook_url: docs/runbook.md#provdiagleaderless
        summary: No replica of provdiag holds the Lease
      expr: max(provdiag_leader) == 0
      for: 5m
      labels:
        category: Provisioner
        severity: warning
    - alert: ProvdiagBlind
      annotations:
        command: kubectl -n provdiag logs deployment/provdiag
        runbook_url: docs/runbook.md#provdiagblind
        summary: provdiag cannot read {{ $labels.source }}
      expr: >-
        min by (source)
        (provdiag_source_up{source!~"horizontalpodautoscalers|provisioningincidents"}) == 0
      for: 10m
      labels:
        category: Provisioner
        severity: warning
