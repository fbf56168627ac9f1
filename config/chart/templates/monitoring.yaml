{{- if .Values.monitoring.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: provdiag
  namespace: "{{ .Release.Namespace }}"
  {{- with .Values.monitoring.labels }}
  labels: {{ toJson . }}
  {{- end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: provdiag}
  endpoints:
    - port: metrics
      interval: 30s
      # Keeps the stuck pod's namespace and name, in place of the controller's.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: provdiag
  namespace: "{{ .Release.Namespace }}"
  {{- with .Values.monitoring.labels }}
  labels: {{ toJson . }}
  {{- end }}
spec:
  {{- .Files.Get "files/rules.yaml" | replace "docs/runbook.md" .Values.monitoring.runbookUrl | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: provdiag-dashboard
  namespace: "{{ .Release.Namespace }}"
  labels: {grafana_dashboard: "1"}
data:
  provdiag.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
