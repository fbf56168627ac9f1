package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"runtime/debug"
	"slices"

	"github.com/Azure/karpenter-provider-azure/pkg/apis/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// fixes runs the printed command of every verified patch in a shell, against the API server of KUBECONFIG, and has
// Karpenter judge the pod with the object as the API server then holds it. It stops after s.pods blocked pods with a fix.
func fixes(s settings) int {
	debug.SetGCPercent(800)
	judge, kube := newJudge(s.sizes), got(client.New(ctrl.GetConfigOrDie(), client.Options{}))
	blocked, fixed, tried, worked, unjudged := 0, 0, 0, 0, 0
	for number := uint64(0); fixed < s.pods; number++ {
		d := dice{rand.New(rand.NewPCG(s.seed, number))}
		w := d.world()
		for i := 0; i < podsPerWorld && fixed < s.pods; i++ {
			deployment := d.deployment(w, fmt.Sprint("pod-", i))
			objects := append(slices.Clone(w.objects), deployment)
			ours := explain(s.provdiag, append(slices.Clone(objects), podOf(deployment)))[deployment.Name]
			if ours.launchesFrom() != "" {
				continue
			}
			blocked++
			before := tried
			for _, fix := range ours.Fixes {
				if !fix.Verified || fix.Target.Kind == "" {
					continue
				}
				tried++
				target := slices.IndexFunc(objects, func(object client.Object) bool {
					return object.GetObjectKind().GroupVersionKind().Kind == fix.Target.Kind && object.GetName() == fix.Target.Name
				})
				patched, failure := slices.Clone(objects), ""
				if patched[target], failure = runFix(judge.ctx, kube, objects[target], fix.Command); failure == "" {
					failure = judge.session(patched)(podOf(patched[len(patched)-1].(*appsv1.Deployment))).Failure
				}
				if failure == "" {
					worked++
				} else if allowsUnpublishedSeries(patched[target]) {
					tried, unjudged = tried-1, unjudged+1
				} else {
					fmt.Printf("seed %d world %d %s: %s\n  %s\n  %.400s\n", s.seed, number, deployment.Name, ours.Summary, fix.Command, failure)
				}
			}
			fixed += min(1, tried-before)
		}
	}
	fmt.Printf("%d fixes allow a series that the fake lacks, and were not judged\n", unjudged)
	fmt.Printf("%d of %d blocked pods got a verified fix\n%d of %d fixes worked\n", fixed, blocked, worked, tried)
	return min(1, tried-worked)
}

func allowsUnpublishedSeries(object client.Object) bool {
	pool, isPool := object.(*karpv1.NodePool)
	return isPool && !slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(own karpv1.NodeSelectorRequirementWithMinValues) bool {
		return slices.Equal(own.Values, unpublishedSeries)
	})
}

// runFix returns the object with the spec that the command left it with, or what the command printed if it failed.
func runFix(ctx context.Context, kube client.Client, original client.Object, command string) (client.Object, string) {
	live := original.DeepCopyObject().(client.Object)
	live.SetUID("")
	must(kube.Create(ctx, live))
	defer func() { must(kube.Delete(ctx, live)) }()
	if output, err := exec.Command("sh", "-c", command).CombinedOutput(); err != nil {
		return nil, "refused: " + string(output)
	}
	var after client.Object
	switch original.(type) {
	case *karpv1.NodePool:
		after = &karpv1.NodePool{}
	case *v1beta1.AKSNodeClass:
		after = &v1beta1.AKSNodeClass{}
	default:
		after = &appsv1.Deployment{}
	}
	must(kube.Get(ctx, client.ObjectKeyFromObject(live), after))
	after.SetManagedFields(nil)
	// No controller runs here to give it a status.
	switch typed := after.(type) {
	case *karpv1.NodePool:
		typed.Status = original.(*karpv1.NodePool).Status
	case *v1beta1.AKSNodeClass:
		typed.Status = original.(*v1beta1.AKSNodeClass).Status
	}
	return after, ""
}
