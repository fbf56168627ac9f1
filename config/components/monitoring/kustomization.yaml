apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service-monitor.yaml, prometheus-rule.yaml]
configMapGenerator:
  - name: provdiag-dashboard
    namespace: provdiag
    files: [provdiag.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
