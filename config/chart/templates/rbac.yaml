apiVersion: v1
kind: ServiceAccount
metadata:
  name: provdiag
  namespace: "{{ .Release.Namespace }}"
  {{- with .Values.azure.clientId }}
  annotations:
    azure.workload.identity/client-id: {{ quote . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provdiag
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, events, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims, nodeoverlays]
    verbs: [list, watch]
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses]
    verbs: [list, watch]
  # The next six are optional: without one, its answers rest on Kubernetes' own messages.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges, serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates, deviceclasses, resourceslices]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues, clusterqueues, resourceflavors, admissionchecks]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch]
  - apiGroups: [provdiag.dev]
    resources: [provisioningdiagnoses, provisioningincidents]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Not a Role in kube-system, where AKS Automatic lets no one write.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provdiag
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: provdiag}
subjects:
  - {kind: ServiceAccount, name: provdiag, namespace: "{{ .Release.Namespace }}"}
---
# Whoever may view a namespace may read its diagnoses, and whoever may view them all, the incidents.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provdiag-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [provdiag.dev]
    resources: [provisioningdiagnoses, provisioningincidents]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: provdiag
  namespace: "{{ .Release.Namespace }}"
rules:
  # RBAC cannot restrict create by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [provdiag-memory, provdiag-changes]
    verbs: [list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [provdiag]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: provdiag
  namespace: "{{ .Release.Namespace }}"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: provdiag}
subjects:
  - {kind: ServiceAccount, name: provdiag, namespace: "{{ .Release.Namespace }}"}
