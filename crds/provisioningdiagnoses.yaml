apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningdiagnoses.provdiag.dev
spec:
  group: provdiag.dev
  names:
    kind: ProvisioningDiagnosis
    plural: provisioningdiagnoses
    shortNames:
    - pdiag
    singular: provisioningdiagnosis
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.pool
      name: Pool
      type: string
    - jsonPath: .status.pendingSince
      name: Pending
      type: date
    - jsonPath: .status.confidence
      name: Confidence
      priority: 1
      type: string
    - jsonPath: .spec.workload.name
      name: Workload
      priority: 1
      type: string
    - jsonPath: .status.summary
      name: Summary
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Why a pod is Pending and no node comes. Only the provdiag controller writes it.
        properties:
          spec:
            description: The pod that this diagnosis is about.
            properties:
              podRef:
                description: >-
                  The stuck pod, in this namespace. Its fields are empty where the workload's
                  pods have yet to be made.
                properties:
                  name:
                    description: The pod's name.
                    type: string
                  uid:
                    description: The pod's UID, which tells it from an earlier pod of the same name.
                    type: string
                type: object
              workload:
                description: The pod's top owner, or the pod itself.
                properties:
                  kind:
                    description: Such as Deployment, StatefulSet, CronJob or Pod.
                    type: string
                  name:
                    description: The workload's name.
                    type: string
                type: object
            required:
            - podRef
            - workload
            type: object
          status:
            description: What blocks the pod, how that is known, and what to change.
            nullable: true
            properties:
              category:
                description: "Who has to act: Workload, Storage, NodePool, AgentPool, Azure, Node or Provisioner."
                type: string
              chain:
                description: The steps from the pod to the cause.
                items:
                  type: string
                type: array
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
              conditions:
                description: "Provisionable, then one condition for each stage: False where it blocks, Unknown where not reached."
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The blocker in a sentence.
                      type: string
                    reason:
                      description: The blocker's reason, else Passed, InProgress or NotReached.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Provisionable, or the name of a stage.
                      type: string
                  type: object
                type: array
              confidence:
                description: >-
                  Confirmed (the provisioner or Azure said so), Derived (follows from the
                  objects) or Suspected.
                type: string
              evidence:
                description: What was observed, including on objects that are gone.
                items:
                  properties:
                    count:
                      description: How often it was said.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    firstSeen:
                      description: When it was first said.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: What was said, with ids masked.
                      type: string
                    object:
                      description: The object that it was said about, as Kind/name.
                      type: string
                    source:
                      description: "Who said it: kube-apiserver, kueue, kube-scheduler, karpenter, cluster-autoscaler or azure."
                      type: string
                  type: object
                type: array
              fixes:
                description: What to change, best first. provdiag never applies a fix.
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
              incident:
                description: The name of the ProvisioningIncident that this pod is part of.
                nullable: true
                type: string
              nodes:
                description: Why the existing nodes do not take the pod, by pool and zone, closest first.
                items:
                  properties:
                    count:
                      description: How many there are.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    fitting:
                      description: How many pass every scheduler filter.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    message:
                      description: Every filter that they fail, with how many nodes fail it.
                      type: string
                    pool:
                      description: The NodePool or agent pool of these nodes.
                      type: string
                    zone:
                      description: Their zone.
                      type: string
                  type: object
                type: array
              omitted:
                additionalProperties:
                  format: uint32
                  minimum: 0.0
                  type: integer
                description: How many entries each list left out, by the list's name.
                type: object
              pendingSince:
                description: When the wait began.
                format: date-time
                nullable: true
                type: string
              pool:
                description: The pool that the answer is about.
                nullable: true
                type: string
              pools:
                description: Whether each pool could give the pod a new node, closest first.
                items:
                  properties:
                    blockers:
                      description: Everything that stands in the way, the deciding one first.
                      items:
                        properties:
                          message:
                            description: The blocker in a sentence.
                            type: string
                          reason:
                            description: One of the reasons that status.reason takes.
                            type: string
                        type: object
                      type: array
                    kind:
                      description: NodePool or AgentPool.
                      type: string
                    name:
                      description: The pool's name.
                      type: string
                    verdict:
                      description: Fits, Excluded or Unknown.
                      type: string
                  type: object
                type: array
              reason:
                description: The cause, such as QuotaExceeded.
                type: string
              state:
                description: >-
                  Blocked (someone must act), Retrying (may clear unaided) or Waiting (on its
                  way, or held on purpose).
                type: string
              summary:
                description: The answer in one sentence of at most 200 characters.
                type: string
              unknowns:
                description: What could not be seen, and how to see it.
                items:
                  type: string
                type: array
              zones:
                description: Each zone's part, where zones matter to the pod.
                items:
                  properties:
                    blocker:
                      description: What keeps the pod out of this zone.
                      type: string
                    headroom:
                      description: The most room on one suitable node, and how far the pools can grow.
                      type: string
                    matchingPods:
                      description: The pods there that the pod's spread or affinity rule counts.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    name:
                      description: The zone's name.
                      type: string
                    nodes:
                      description: The nodes there whose labels and taints suit the pod.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    pools:
                      description: The pools that admit the pod and reach this zone.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ProvisioningDiagnosis
        type: object
    selectableFields:
    - jsonPath: .status.reason
    - jsonPath: .status.state
    - jsonPath: .status.category
    - jsonPath: .spec.workload.name
    served: true
    storage: true
