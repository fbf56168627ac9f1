package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/Azure/karpenter-provider-azure/pkg/providers/allocationstrategy"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	requirements "sigs.k8s.io/karpenter/pkg/scheduling"
)

// outcome counts the pods that get a place, and the hourly price of the new nodes that hold any.
type outcome struct {
	Placed int
	Cost   float64
	// By workload and by size. They only help to read a disagreement.
	Each, Sizes map[string]int
}

func newOutcome() outcome { return outcome{Each: map[string]int{}, Sizes: map[string]int{}} }

// packing is one batch on its way through Karpenter and the scheduler.
type packing struct {
	*judge
	session
	templates []*corev1.Pod
	pending   []replica
	// unused are the new nodes that hold no pod yet.
	unused   map[string]*allocationstrategy.Selection
	launched int
	outcome
}

// pack lets the scheduler and Karpenter take turns until nothing changes. The batch has its largest pods first.
func (j *judge) pack(objects []client.Object, batch []*appsv1.Deployment, s scheduler) outcome {
	p := packing{judge: j, session: j.open(objects), unused: map[string]*allocationstrategy.Selection{}, outcome: newOutcome()}
	for number, deployment := range batch {
		p.templates = append(p.templates, podOf(deployment))
		for i := range *deployment.Spec.Replicas {
			p.pending = append(p.pending, replica{Template: number, Name: fmt.Sprintf("%s-%03d", deployment.Name, i)})
		}
	}
	p.bind(s.schedule(objects, nil, p.templates, p.pending))
	for before := -1; p.Placed > before && len(p.pending) > 0; {
		before = p.Placed
		nodes := p.round()
		p.bind(s.schedule(nil, nodes, p.templates, p.pending))
	}
	return p.outcome
}

func (p *packing) podOf(r replica) *corev1.Pod {
	pod := p.templates[r.Template].DeepCopy()
	pod.Name, pod.UID = r.Name, meta(namespace, r.Name).UID
	return pod
}

// round notes where Karpenter means each pod to go, and returns the nodes that it launches.
func (p *packing) round() []*corev1.Node {
	var pods []*corev1.Pod
	for _, r := range p.pending {
		if pod := p.podOf(r); p.provisioner.Validate(p.ctx, pod) == nil {
			pods = append(pods, pod)
		}
	}
	solver, err := p.provisioner.NewScheduler(p.ctx, pods, p.cluster.DeepCopyNodes().Active(), nil, scheduling.DisableReservedCapacityFallback)
	if errors.Is(err, provisioning.ErrNodePoolsNotFound) {
		return nil
	}
	results := got(got(solver, err).Solve(p.ctx, pods))
	if slices.ContainsFunc(results.NewNodeClaims, func(claim *scheduling.NodeClaim) bool { return claim.Requirements.HasMinValues() }) {
		results = results.TruncateInstanceTypes(p.ctx, scheduling.MaxInstanceTypes)
	}

	meant := map[string]string{}
	for _, node := range results.ExistingNodes {
		for _, pod := range node.Pods {
			meant[pod.Name] = node.Name()
		}
	}
	var nodes []*corev1.Node
	for _, claim := range results.NewNodeClaims {
		if node := p.launch(claim); node != nil {
			nodes = append(nodes, node)
			for _, pod := range claim.Pods {
				meant[pod.Name] = node.Name
			}
		}
	}
	for i := range p.pending {
		p.pending[i].Node = meant[p.pending[i].Name]
	}
	return nodes
}

// launch has the provider choose the offering, and plays a kubelet that reports what Karpenter expects.
func (p *packing) launch(claim *scheduling.NodeClaim) *corev1.Node {
	chosen := allocationstrategy.NewProvider().Allocate(p.ctx, claim.InstanceTypeOptions, claim.Requirements)
	if chosen == nil {
		return nil
	}
	p.launched++
	node := &corev1.Node{ObjectMeta: meta("", fmt.Sprintf("zz-%04d", p.launched))}
	// ToNodeClaim would sort them all by price.
	claim.InstanceTypeOptions = cloudprovider.InstanceTypes{chosen.InstanceType}
	node.Labels = maps.Clone(claim.ToNodeClaim().Labels)
	for _, known := range []requirements.Requirements{claim.Requirements, chosen.InstanceType.Requirements, chosen.Offering.Requirements} {
		for key, requirement := range known {
			if requirement.Len() == 1 {
				node.Labels[key] = requirement.Values()[0]
			}
		}
	}
	if mode := "kubernetes.azure.com/mode"; claim.Requirements.Get(mode).Has("user") {
		node.Labels[mode] = "user"
	}
	zone := node.Labels[corev1.LabelTopologyZone]
	maps.Copy(node.Labels, map[string]string{
		corev1.LabelHostname: node.Name, karpv1.NodeInitializedLabelKey: "true", karpv1.NodeRegisteredLabelKey: "true",
		corev1.LabelFailureDomainBetaZone: zone, diskZone: zone, "beta.kubernetes.io/arch": node.Labels[corev1.LabelArchStable],
	})
	if zone == "0" {
		node.Labels[diskZone] = ""
	}
	node.Spec = corev1.NodeSpec{ProviderID: "azure:///" + node.Name, Taints: claim.Spec.Taints}
	node.Status = corev1.NodeStatus{Capacity: chosen.InstanceType.Capacity, Allocatable: chosen.InstanceType.Allocatable()}
	must(p.kube.Create(p.ctx, node.DeepCopy()))
	must(p.cluster.UpdateNode(p.ctx, node.DeepCopy()))
	p.unused[node.Name] = chosen
	return node
}

func (p *packing) bind(nodes []string) {
	var left []replica
	for i, r := range p.pending {
		if nodes[i] == "" {
			left = append(left, replica{Template: r.Template, Name: r.Name})
			continue
		}
		pod := p.podOf(r)
		pod.Spec.NodeName, pod.Status = nodes[i], corev1.PodStatus{Phase: corev1.PodRunning}
		must(p.kube.Create(p.ctx, pod.DeepCopy()))
		must(p.cluster.UpdatePod(p.ctx, pod))
		p.Placed++
		p.Each[pod.Labels["name"]]++
		if chosen := p.unused[nodes[i]]; chosen != nil {
			p.Cost += chosen.Offering.Price
			p.Sizes[chosen.InstanceType.Name]++
			delete(p.unused, nodes[i])
		}
	}
	p.pending = left
}
