# Takes clientId and clusterId from a ConfigMap named provdiag-azure in your overlay; see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: provdiag, namespace: provdiag}
      spec:
        template:
          metadata:
            labels: {azure.workload.identity/use: "true"}
          spec:
            containers:
              - name: provdiag
                env:
                  - {name: PROVDIAG_AZURE_CLUSTER_ID, value: unset}
replacements:
  - source: {kind: ConfigMap, name: provdiag-azure, fieldPath: data.clusterId}
    targets:
      - select: {kind: Deployment, name: provdiag}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=PROVDIAG_AZURE_CLUSTER_ID].value"]
  - source: {kind: ConfigMap, name: provdiag-azure, fieldPath: data.clientId}
    targets:
      - select: {kind: ServiceAccount, name: provdiag}
        fieldPaths: ["metadata.annotations.[azure.workload.identity/client-id]"]
        options: {create: true}
