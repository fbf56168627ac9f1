package main

import (
	"context"
	"errors"
	"slices"

	azuretest "github.com/Azure/karpenter-provider-azure/pkg/test"
	"github.com/go-logr/logr"
	"go.uber.org/multierr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	fakeclient "sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	nodepools "sigs.k8s.io/karpenter/pkg/utils/nodepool"
)

// ruling is what Karpenter makes of one pod.
type ruling struct {
	// Pool is the one that it would launch from or, on a failure, the one that the first failure is about.
	Pool    string `json:"pool"`
	Failure string `json:"failure,omitempty"`
}

// judge runs Karpenter's own validation and scheduler, on objects held in memory.
type judge struct {
	ctx   context.Context
	azure *azuretest.Environment
}

func newJudge(sizes string) *judge {
	log.SetLogger(logr.Discard())
	ctx := withOptions(context.Background())
	// Judging calls no API server, so this address is never used.
	return &judge{ctx, newAzure(ctx, sizes, &rest.Config{Host: "https://127.0.0.1:1"}, fakeclient.NewFakeClient())}
}

// emptied notes the pools that Karpenter drops before it looks at any pod.
type emptied []string

func (e *emptied) Publish(published ...events.Event) {
	for _, event := range published {
		if pool, isPool := event.InvolvedObject.(*karpv1.NodePool); isPool && event.Reason == "NoCompatibleInstanceTypes" {
			*e = append(*e, pool.Name)
		}
	}
}

// session is Karpenter on one cluster.
type session struct {
	kube        client.Client
	cluster     *state.Cluster
	provisioner *provisioning.Provisioner
	pools       []*karpv1.NodePool
	dropped     *emptied
}

func (j *judge) open(objects []client.Object) session {
	// The provider would keep every earlier cluster's sizes.
	j.azure.InstanceTypeCache.Flush()
	builder := fakeclient.NewClientBuilder().WithObjectTracker(clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()))
	fieldIndexes(func(kind client.Object, field string, values client.IndexerFunc) {
		builder.WithIndex(kind, field, values)
	})
	// Karpenter asks for a volume in the pod's namespace. A real client ignores that for a cluster-scoped kind.
	builder.WithInterceptorFuncs(interceptor.Funcs{Get: func(ctx context.Context, kube client.WithWatch, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
		if _, isVolume := into.(*corev1.PersistentVolume); isVolume {
			key.Namespace = ""
		}
		return kube.Get(ctx, key, into, options...)
	}})
	var pools []*karpv1.NodePool
	for _, object := range objects {
		builder.WithObjects(object.DeepCopyObject().(client.Object))
		if pool, isPool := object.(*karpv1.NodePool); isPool && !nodepools.IsStatic(pool) {
			pools = append(pools, pool)
		}
	}
	nodepools.OrderByWeight(pools)
	kube, dropped := builder.Build(), &emptied{}
	provider := newProvider(j.azure, dropped, kube)
	cluster := state.NewCluster(clock.RealClock{}, kube, provider)
	for _, object := range objects {
		switch typed := object.DeepCopyObject().(type) {
		case *corev1.Node:
			must(cluster.UpdateNode(j.ctx, typed))
		case *corev1.Pod:
			must(cluster.UpdatePod(j.ctx, typed))
		}
	}
	return session{kube, cluster, provisioning.NewProvisioner(kube, dropped, provider, cluster, clock.RealClock{}, nil), pools, dropped}
}

// session returns a function that judges each pod alone, as if it were the only one pending in this cluster.
func (j *judge) session(objects []client.Object) func(*corev1.Pod) ruling {
	s := j.open(objects)
	cluster, provisioner, pools, dropped := s.cluster, s.provisioner, s.pools, s.dropped
	return func(pod *corev1.Pod) ruling {
		pods := []*corev1.Pod{pod.DeepCopy()}
		if err := provisioner.Validate(j.ctx, pods[0]); err != nil {
			return ruling{Failure: "invalid: " + multierr.Errors(err)[0].Error()}
		}
		*dropped = nil
		scheduler, err := provisioner.NewScheduler(j.ctx, pods, cluster.DeepCopyNodes().Active(), nil, scheduling.DisableReservedCapacityFallback)
		if errors.Is(err, provisioning.ErrNodePoolsNotFound) {
			return ruling{Failure: "no pool: " + err.Error()}
		}
		must(err)
		results := got(scheduler.Solve(j.ctx, pods))
		// Keeping the cheapest types takes a third of the time, and can fail a pod only through minValues.
		if len(results.NewNodeClaims) == 1 && results.NewNodeClaims[0].Requirements.HasMinValues() {
			planned := results.NewNodeClaims[0].NodePoolName
			for _, err := range results.TruncateInstanceTypes(j.ctx, scheduling.MaxInstanceTypes).PodErrors {
				return ruling{Pool: planned, Failure: err.Error()}
			}
		}
		for _, err := range results.PodErrors {
			first := slices.IndexFunc(pools, func(pool *karpv1.NodePool) bool { return !slices.Contains(*dropped, pool.Name) })
			if first < 0 {
				return ruling{Failure: "no pool: " + err.Error()}
			}
			return ruling{Pool: pools[first].Name, Failure: multierr.Errors(err)[0].Error()}
		}
		if len(results.NewNodeClaims) != 1 {
			return ruling{Failure: "neither a claim nor an error"}
		}
		return ruling{Pool: results.NewNodeClaims[0].NodePoolName}
	}
}
