package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/cluster-autoscaler/pkg/cloudprovider"
	"sigs.k8s.io/cluster-autoscaler/pkg/utils/errors"
)

// azure stands in for the Azure provider and for the pools behind it.
type azure struct {
	sizes map[string]size
	boot  time.Duration
	// pickZone chooses the zone of an empty group's template, which the real provider does at random.
	pickZone func(count int) int

	// mutex also guards what changes in the groups.
	mutex  sync.Mutex
	groups []*group
	faults map[string]fault
}

func newAzure(sizes map[string]size, boot time.Duration) *azure {
	return &azure{sizes: sizes, boot: boot, pickZone: rand.IntN}
}

// apply creates a pool with its first VMs, or changes the bounds of one that exists.
func (a *azure) apply(p pool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for position, s := range p.Scales {
		known := slices.IndexFunc(a.groups, func(g *group) bool { return g.pool.Name == p.Name && g.size.name == s.Size })
		if known >= 0 {
			g := a.groups[known]
			g.min, g.max = s.Min, s.Max
			for s.Max == 0 && len(g.vms) < s.Count {
				g.addVM(time.Time{}, fault{})
			}
			continue
		}
		vmSize, isListed := a.sizes[s.Size]
		if !isListed {
			must(fmt.Errorf("pool %s: no size is called %q", p.Name, s.Size))
		}
		g := &group{azure: a, pool: p, size: vmSize, min: s.Min, max: s.Max, serial: 100 * position}
		for range s.Count {
			g.addVM(time.Time{}, fault{})
		}
		a.groups = append(a.groups, g)
	}
}

func (a *azure) setFaults(byPool map[string]fault) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.faults = byPool
}

func (a *azure) allGroups() []*group {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return slices.Clone(a.groups)
}

func (a *azure) groupOf(node *corev1.Node) *group {
	for _, g := range a.allGroups() {
		if slices.ContainsFunc(g.listVMs(), func(machine vm) bool { return machine.id == node.Spec.ProviderID }) {
			return g
		}
	}
	return nil
}

func (a *azure) NodeGroups(ctx context.Context) []cloudprovider.NodeGroup {
	var autoscaled []cloudprovider.NodeGroup
	for _, g := range a.allGroups() {
		if g.MaxSize(ctx) > 0 {
			autoscaled = append(autoscaled, g)
		}
	}
	return autoscaled
}

func (a *azure) NodeGroupForNode(ctx context.Context, node *corev1.Node) (cloudprovider.NodeGroup, error) {
	if g := a.groupOf(node); g != nil && g.MaxSize(ctx) > 0 {
		return g, nil
	}
	return nil, nil
}

func (a *azure) HasInstance(_ context.Context, node *corev1.Node) (bool, error) {
	return a.groupOf(node) != nil, nil
}

func (a *azure) GetNodeGpuConfig(_ context.Context, node *corev1.Node) *cloudprovider.GpuConfig {
	if maker, has := node.Labels[acceleratorKey]; has {
		return &cloudprovider.GpuConfig{Label: acceleratorKey, Type: maker, ExtendedResourceName: gpu}
	}
	return nil
}

func (a *azure) GetResourceLimiter(context.Context) (*cloudprovider.ResourceLimiter, error) {
	return cloudprovider.NewResourceLimiter(nil, nil), nil
}

func (a *azure) Name() string                                             { return "azure" }
func (a *azure) GPULabel(context.Context) string                          { return acceleratorKey }
func (a *azure) GetAvailableGPUTypes(context.Context) map[string]struct{} { return nil }
func (a *azure) Cleanup(context.Context) error                            { return nil }
func (a *azure) Refresh(context.Context) error                            { return nil }

// Azure's provider neither knows prices nor creates groups.

func (a *azure) Pricing(context.Context) (cloudprovider.PricingModel, errors.AutoscalerError) {
	return nil, cloudprovider.ErrNotImplemented
}

func (a *azure) GetAvailableMachineTypes(context.Context) ([]string, error) {
	return nil, cloudprovider.ErrNotImplemented
}

func (a *azure) NewNodeGroup(context.Context, string, map[string]string, map[string]string, []corev1.Taint, map[string]resource.Quantity) (cloudprovider.NodeGroup, error) {
	return nil, cloudprovider.ErrNotImplemented
}
