apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningincidents.provdiag.dev
spec:
  group: provdiag.dev
  names:
    kind: ProvisioningIncident
    plural: provisioningincidents
    shortNames:
    - pinc
    singular: provisioningincident
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.workloads
      name: Workloads
      type: integer
    - jsonPath: .status.openedAt
      name: Since
      type: date
    - jsonPath: .status.confidence
      name: Confidence
      priority: 1
      type: string
    - jsonPath: .status.summary
      name: Summary
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One cause for which pods get no node, and its record afterwards. Only the
          provdiag controller writes it.
        properties:
          spec:
            description: The cause that this incident is about.
            properties:
              cause:
                description: The reason and its subject. No two open incidents have the same.
                type: string
            required:
            - cause
            type: object
          status:
            description: The cause, who waits on it, what changed, and what to do.
            nullable: true
            properties:
              affected:
                description: Those that wait come first; then the highest priority, then the longest wait.
                items:
                  properties:
                    kind:
                      description: Its kind.
                      type: string
                    mostPods:
                      description: The most of its pods that have waited at once.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                    pods:
                      description: How many of its pods wait; once none does, the most that did.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    priority:
                      description: The highest priority among its waiting pods.
                      format: int64
                      type: integer
                    since:
                      description: When its first pod began to wait.
                      format: date-time
                      nullable: true
                      type: string
                    until:
                      description: When its last pod stopped waiting.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              category:
                description: Who has to act, as in a diagnosis.
                type: string
              changes:
                description: Changes that bear on the cause and came shortly before it, newest first.
                items:
                  properties:
                    field:
                      description: >-
                        The field, such as limits.cpu. Absent where it is unknown, or the object was
                        created or deleted.
                      nullable: true
                      type: string
                    from:
                      description: Its old value, or unset, if that is known.
                      nullable: true
                      type: string
                    manager:
                      description: The program that wrote it, such as helm, if that is known.
                      nullable: true
                      type: string
                    namespace:
                      description: Its namespace, if it has one.
                      nullable: true
                      type: string
                    object:
                      description: The object that changed, as Kind/name.
                      type: string
                    summary:
                      description: What changed, in a sentence.
                      type: string
                    time:
                      description: When, if that is known.
                      format: date-time
                      nullable: true
                      type: string
                    to:
                      description: Its new value, or unset, if that is known.
                      nullable: true
                      type: string
                  type: object
                type: array
              confidence:
                description: Confirmed, Derived or Suspected, as in a diagnosis.
                type: string
              fixes:
                description: >-
                  What to change, best first. Limits, counts and quotas are sized for all who
                  wait.
                items:
                  properties:
                    caution:
                      description: What else the change may do.
                      nullable: true
                      type: string
                    command:
                      description: A shell command that does it, or that shows what to change.
                      nullable: true
                      type: string
                    hourlyCost:
                      description: >-
                        The list price of all that it would launch, in US dollars an hour. Absent where
                        a size has no price.
                      nullable: true
                      type: string
                    managedBy:
                      description: What would put the old value back.
                      nullable: true
                      properties:
                        name:
                          description: The release, application or owner.
                          nullable: true
                          type: string
                        tool:
                          description: Helm, Argo CD, Flux, AKS, or the kind of the object that owns the target.
                          type: string
                      type: object
                    nodes:
                      description: The nodes that it would launch, at most 9 kinds.
                      items:
                        properties:
                          count:
                            description: How many such nodes.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          pool:
                            description: The NodePool or agent pool.
                            type: string
                          size:
                            description: The VM size.
                            type: string
                          zone:
                            description: The zone, as a node's label has it.
                            type: string
                        type: object
                      type: array
                    patch:
                      description: A JSON Patch for the target.
                      nullable: true
                      type: string
                    pods:
                      description: How many of the waiting pods it places. Absent for advice that was not tried.
                      nullable: true
                      properties:
                        placed:
                          description: Those that would get a node.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        waiting:
                          description: Those that the fix is sized for.
                          format: uint32
                          minimum: 0.0
                          type: integer
                      type: object
                    replacesNodes:
                      description: How many existing nodes would drift and be replaced.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    summary:
                      description: What to do.
                      type: string
                    target:
                      description: The object that the patch is for.
                      nullable: true
                      properties:
                        apiVersion:
                          description: The object's group and version.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: The object's namespace, if it has one.
                          nullable: true
                          type: string
                      type: object
                    verified:
                      description: |-
                        True only if, in a model of the cluster, the command gets every waiting pod a node and takes none from a
                        running workload. It cannot know what Azure will grant, or what the workload needs in order to work.
                      type: boolean
                    yaml:
                      description: The changed lines, to commit. A null stands for a line to delete.
                      nullable: true
                      type: string
                  type: object
                type: array
              mostPods:
                description: The most pods that have waited at once.
                format: uint32
                minimum: 0.0
                type: integer
              mostWorkloads:
                description: The most workloads that have waited at once.
                format: uint32
                minimum: 0.0
                type: integer
              omitted:
                additionalProperties:
                  format: uint32
                  minimum: 0.0
                  type: integer
                description: How many entries each list left out, by the list's name.
                type: object
              openedAt:
                description: When the first of its pods began to wait.
                format: date-time
                nullable: true
                type: string
              phase:
                description: Open or Resolved.
                type: string
              pods:
                description: How many pods wait; once resolved, the most that did.
                format: uint32
                minimum: 0.0
                type: integer
              reason:
                description: The cause, such as QuotaExceeded. Recovery never overwrites it.
                type: string
              resolvedAt:
                description: When the last of its pods stopped waiting on it.
                format: date-time
                nullable: true
                type: string
              subject:
                description: The thing that someone would change.
                properties:
                  kind:
                    description: >-
                      Quota, Subnet, Zone, AKSNodeClass, NodePool, AgentPool, NodeClaim, DaemonSet,
                      Label, Cluster, a workload's kind, or the kind of what refuses or queues its pods.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: The namespace of a workload, of a DaemonSet, or of the pods that select a label.
                    nullable: true
                    type: string
                type: object
              summary:
                description: The cause in one sentence, as the first affected workload meets it.
                type: string
              timeline:
                description: How it opened, grew, changed and ended, oldest first.
                items:
                  properties:
                    message:
                      description: What happened.
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              unknowns:
                description: What could not be seen, and how to see it.
                items:
                  type: string
                type: array
              workloads:
                description: How many workloads wait; once resolved, the most that did.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: ProvisioningIncident
        type: object
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.reason
    - jsonPath: .status.category
    served: true
    storage: true
