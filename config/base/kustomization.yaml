resources: [../../crds, namespace.yaml, rbac.yaml, controller.yaml]
