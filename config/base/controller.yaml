apiVersion: apps/v1
kind: Deployment
metadata:
  name: provdiag
  namespace: provdiag
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: provdiag}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: provdiag
    spec:
      serviceAccountName: provdiag
      # A Service named provdiag would otherwise set PROVDIAG_* variables.
      enableServiceLinks: false
      # It is needed most when nothing else can be scheduled.
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: kubernetes.azure.com/mode, operator: In, values: [system]}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: provdiag}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: provdiag
          image: provdiag
          args: [run, --leader-elect]
          env:
            - name: PROVDIAG_CONTROLLER_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: provdiag
  namespace: provdiag
  labels: {app.kubernetes.io/name: provdiag}
spec:
  selector: {app.kubernetes.io/name: provdiag}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: provdiag
  namespace: provdiag
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: provdiag}
