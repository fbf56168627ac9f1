apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: provdiag
  namespace: provdiag
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: provdiag}
  endpoints:
    - port: metrics
      interval: 30s
      # Keeps the stuck pod's namespace and name, in place of the controller's.
      honorLabels: true
