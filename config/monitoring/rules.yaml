# The one source of the alerts; docs/testing.md says how to regenerate the other two forms.
# A workload's alerts have no reason or pod among their labels, so they stay the same alerts when those change.
groups:
  - name: provdiag
    rules:
      - alert: ProvdiagWorkloadBlocked
        expr: |
          time() - min by (namespace, workload_kind, workload) (provdiag_workload_stuck_since_timestamp_seconds) > 300
          and on (namespace, workload_kind, workload) provdiag_stuck_pod_since_timestamp_seconds{state="Blocked",reason!="QueueCannotAdmit"}
        for: 1m
        keep_firing_for: 10m
        labels: {severity: warning, category: Workload}
        annotations:
          summary: "{{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} cannot get nodes until someone acts"
          cause: >-
            {{ range query (printf "count by (reason) (provdiag_stuck_pod_since_timestamp_seconds{namespace=%q,workload_kind=%q,workload=%q})" $labels.namespace $labels.workload_kind $labels.workload) | sortByLabel "reason" }}{{ .Labels.reason }} ({{ .Value }}) {{ end }}
          command: kubectl -n {{ $labels.namespace }} get provisioningdiagnoses --field-selector spec.workload.name={{ $labels.workload }}
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open
          runbook_url: docs/runbook.md
      # `unless` spares a workload that keeps growing, whose pods each wait only the usual time.
      - alert: ProvdiagWorkloadStuck
        expr: |
          time() - min by (namespace, workload_kind, workload) (provdiag_workload_stuck_since_timestamp_seconds) > 1800
          unless (
            time() - min by (namespace, workload_kind, workload) (provdiag_stuck_pod_since_timestamp_seconds{reason!~"SchedulingGated|WaitingInQueue|QueueCannotAdmit"}) < 1800
            unless on (namespace, workload_kind, workload) provdiag_stuck_pod_since_timestamp_seconds{state!="Waiting",reason!="QueueCannotAdmit"}
          )
        for: 1m
        keep_firing_for: 10m
        labels: {severity: critical, category: Workload}
        annotations:
          summary: "{{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} has had Pending pods for over 30 minutes"
          cause: >-
            {{ range query (printf "count by (reason) (provdiag_stuck_pod_since_timestamp_seconds{namespace=%q,workload_kind=%q,workload=%q})" $labels.namespace $labels.workload_kind $labels.workload) | sortByLabel "reason" }}{{ .Labels.reason }} ({{ .Value }}) {{ end }}
          command: kubectl -n {{ $labels.namespace }} get provisioningdiagnoses --field-selector spec.workload.name={{ $labels.workload }}
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open
          runbook_url: docs/runbook.md
      - alert: ProvdiagWorkloadMissingPods
        expr: |
          max by (namespace, workload_kind, workload) (provdiag_workload_missing_pods{reason!="WaitingInQueue"})
          or count by (namespace, workload_kind, workload) (provdiag_stuck_pod_since_timestamp_seconds{reason="QueueCannotAdmit"})
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning, category: Workload}
        annotations:
          summary: "{{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} lacks {{ $value }} pods that are refused, or that no wait in its queue will bring"
          command: kubectl -n {{ $labels.namespace }} get provisioningdiagnoses --field-selector spec.workload.name={{ $labels.workload }}
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open
          runbook_url: docs/runbook.md#provdiagworkloadmissingpods
      - alert: ProvdiagWorkloadHasSharedCause
        expr: |
          count by (namespace, workload_kind, workload) (provdiag_stuck_pod_since_timestamp_seconds{reason=~"QuotaExceeded|CapacityUnavailable|SkuNotAvailable|OfferingsUnavailable|SubnetFull|NodeClassNotFound|NodeClassNotReady|NodeNotRegistered|NodeNotInitialized|NodeDoesNotFitPod|NodePoolLimitReached|AgentPoolAtMaxCount"})
        keep_firing_for: 11m
        labels: {severity: none, category: Workload}
        annotations:
          summary: Not for people. It inhibits a workload's own alerts where one of the alerts below covers its cause
          command: kubectl -n {{ $labels.namespace }} get provisioningdiagnoses --field-selector spec.workload.name={{ $labels.workload }}
          runbook_url: docs/runbook.md
      - alert: ProvdiagQuotaExceeded
        expr: sum by (pool) (provdiag_stuck_pods{reason="QuotaExceeded"}) > 0
        for: 5m
        keep_firing_for: 10m
        labels: {severity: critical, category: Azure}
        annotations:
          summary: "Azure vCPU quota is spent: {{ $value }} pods wait for pool {{ $labels.pool }}"
          command: kubectl get provisioningdiagnoses -A --field-selector status.reason=QuotaExceeded
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open,status.reason=QuotaExceeded
          runbook_url: docs/runbook.md#quotaexceeded
      - alert: ProvdiagCapacityUnavailable
        expr: sum by (pool) (provdiag_stuck_pods{reason=~"CapacityUnavailable|SkuNotAvailable|OfferingsUnavailable"}) > 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: critical, category: Azure}
        annotations:
          summary: "Azure has none of the allowed sizes on offer: {{ $value }} pods wait for pool {{ $labels.pool }}"
          command: kubectl get provisioningdiagnoses -A | grep -E 'CapacityUnavailable|SkuNotAvailable|OfferingsUnavailable'
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open | grep -E 'CapacityUnavailable|SkuNotAvailable|OfferingsUnavailable'
          runbook_url: docs/runbook.md#capacityunavailable
      - alert: ProvdiagSubnetFull
        expr: sum by (pool) (provdiag_stuck_pods{reason="SubnetFull"}) > 0
        for: 2m
        keep_firing_for: 10m
        labels: {severity: critical, category: Azure}
        annotations:
          summary: "The subnet has no addresses for another node: {{ $value }} pods wait for pool {{ $labels.pool }}"
          command: kubectl get provisioningdiagnoses -A --field-selector status.reason=SubnetFull
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open,status.reason=SubnetFull
          runbook_url: docs/runbook.md#subnetfull
      - alert: ProvdiagNodeClassUnusable
        expr: sum by (pool) (provdiag_stuck_pods{reason=~"NodeClassNotFound|NodeClassNotReady"}) > 0
        for: 5m
        keep_firing_for: 10m
        labels: {severity: critical, category: NodePool}
        annotations:
          summary: "The node class is missing or not Ready: {{ $value }} pods wait for pool {{ $labels.pool }}"
          command: kubectl get provisioningdiagnoses -A | grep -E 'NodeClassNotFound|NodeClassNotReady'
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open | grep -E 'NodeClassNotFound|NodeClassNotReady'
          runbook_url: docs/runbook.md#nodeclassnotready
      - alert: ProvdiagNodesNotJoining
        expr: sum by (pool) (provdiag_stuck_pods{reason=~"NodeNotRegistered|NodeNotInitialized|NodeDoesNotFitPod"}) > 0
        for: 5m
        keep_firing_for: 10m
        labels: {severity: critical, category: Node}
        annotations:
          summary: "New nodes do not become usable: {{ $value }} pods wait for pool {{ $labels.pool }}"
          command: kubectl get provisioningdiagnoses -A | grep -E 'NodeNotRegistered|NodeNotInitialized|NodeDoesNotFitPod'
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open | grep -E 'NodeNotRegistered|NodeNotInitialized|NodeDoesNotFitPod'
          runbook_url: docs/runbook.md#node
      - alert: ProvdiagLimitReached
        expr: sum by (pool) (provdiag_stuck_pods{reason=~"NodePoolLimitReached|AgentPoolAtMaxCount"}) > 0
        for: 10m
        keep_firing_for: 10m
        labels: {severity: critical, category: NodePool}
        annotations:
          summary: "The pool is at its limit: {{ $value }} pods wait for pool {{ $labels.pool }}"
          command: kubectl get provisioningdiagnoses -A | grep -E 'NodePoolLimitReached|AgentPoolAtMaxCount'
          incidents: kubectl get provisioningincidents --field-selector status.phase=Open | grep -E 'NodePoolLimitReached|AgentPoolAtMaxCount'
          runbook_url: docs/runbook.md#nodepoollimitreached
      - alert: ProvdiagMaxReplicasOutOfReach
        expr: |
          max by (namespace, workload_kind, workload) (provdiag_workload_wanted_replicas)
          - min by (namespace, workload_kind, workload) (provdiag_workload_reachable_replicas) > 0
        for: 30m
        keep_firing_for: 10m
        labels: {severity: info, category: Workload}
        annotations:
          summary: "{{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} would fall {{ $value }} replicas short of its autoscaler's maximum"
          command: provdiag capacity -n {{ $labels.namespace }} {{ $labels.workload_kind }}/{{ $labels.workload }}
          runbook_url: docs/runbook.md#provdiagmaxreplicasoutofreach
      - alert: ProvdiagDown
        expr: absent(provdiag_build_info)
        for: 5m
        labels: {severity: warning, category: Provisioner}
        annotations:
          summary: No replica of provdiag is being scraped
          command: kubectl -n provdiag get pods
          runbook_url: docs/runbook.md#provdiagdown
      - alert: ProvdiagLeaderless
        expr: max(provdiag_leader) == 0
        for: 5m
        labels: {severity: warning, category: Provisioner}
        annotations:
          summary: No replica of provdiag holds the Lease
          command: kubectl -n provdiag get lease provdiag
          runbook_url: docs/runbook.md#provdiagleaderless
      # No diagnosis depends on these two.
      - alert: ProvdiagBlind
        expr: min by (source) (provdiag_source_up{source!~"horizontalpodautoscalers|provisioningincidents"}) == 0
        for: 10m
        labels: {severity: warning, category: Provisioner}
        annotations:
          summary: provdiag cannot read {{ $labels.source }}
          command: kubectl -n provdiag logs deployment/provdiag
          runbook_url: docs/runbook.md#provdiagblind
