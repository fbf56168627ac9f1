apiVersion: apps/v1
kind: Deployment
metadata:
  name: provdiag
  namespace: "{{ .Release.Namespace }}"
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: provdiag}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: provdiag
        {{- if .Values.azure.clientId }}
        azure.workload.identity/use: "true"
        {{- end }}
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
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: {{ concat (list "run" "--leader-elect") .Values.extraArgs | toJson }}
          env:
            {{- with .Values.azure.clusterId }}
            - {name: PROVDIAG_AZURE_CLUSTER_ID, value: {{ quote . }}}
            {{- end }}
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
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: provdiag
  namespace: "{{ .Release.Namespace }}"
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
  namespace: "{{ .Release.Namespace }}"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: provdiag}
