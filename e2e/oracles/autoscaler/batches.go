package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-autoscaler/pkg/expander"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/framework"
)

// A run fails below this share of agreement, or of batches that meet a wall.
const leastBatchAgreement, leastWalled = 0.98, 1.0 / 3

// outcome counts the pods that get a place, and the new nodes that hold any.
type outcome struct{ Placed, Nodes int }

// firstOption stands in for AKS's random expander, so that a batch has one outcome.
type firstOption struct{}

func (firstOption) BestOption(_ context.Context, options []expander.Option, _ map[string]*framework.NodeInfo) *expander.Option {
	best := slices.MinFunc(options, func(a, b expander.Option) int { return cmp.Compare(a.NodeGroup.Id(), b.NodeGroup.Id()) })
	return &best
}

// batchWorld has one pool, or like pools in three zones. Among unlike ones the expander draws lots.
func (d dice) batchWorld(sizes map[string]size) world {
	system := pool{Name: "system", System: true, Zones: []string{"1"}, Scales: []scale{{Size: "Standard_D4s_v5", Count: 1}},
		Taints: []corev1.Taint{noSchedule("CriticalAddonsOnly", "true")}}
	like := d.pool("apps")
	like.VirtualMachines, like.Scales = false, like.Scales[:1]
	like.Scales[0].Max = like.Scales[0].Count + pick(d, 1, 3, 10, 30, 100, 300)
	pools := []pool{system, like}
	if d.chance(35) {
		pools = pools[:1]
		for _, zone := range []string{"1", "2", "3"} {
			like.Name, like.Zones = "apps"+zone, []string{zone}
			pools = append(pools, like)
		}
	}
	return d.worldOf(sizes, pools, false)
}

// batch draws one to three workloads, with 1 to 500 pods in all, largest pods first.
func (d dice) batch(w world) []*appsv1.Deployment {
	total := int(math.Round(math.Pow(500, math.Sqrt(d.Float64()))))
	var batch []*appsv1.Deployment
	for shapes := min(total, pick(d, 1, 1, 2, 3)); shapes > 0; shapes-- {
		count := total
		if shapes > 1 {
			count = 1 + d.IntN(total-shapes+1)
		}
		total -= count
		name, app := fmt.Sprint("batch-", len(batch)), pick(d, apps...)
		spec := corev1.PodSpec{SchedulerName: corev1.DefaultSchedulerName, Affinity: &corev1.Affinity{}, Containers: []corev1.Container{
			container(pick(d, "100m", "200m", "500m", "500m", "1", "1500m", "3500m"), pick(d, "256Mi", "512Mi", "1Gi", "2Gi", "4Gi"))}}
		if d.chance(5) {
			spec.Containers[0].Ports = hostPort(8080)
		}
		for _, taint := range w.pools[1].Taints {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists})
		}
		d.relateToPods(&spec, app)
		batch = append(batch, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace}, Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(count)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": name}},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"name": name, "app": app}}, Spec: spec},
		}})
	}
	slices.SortStableFunc(batch, func(a, b *appsv1.Deployment) int {
		first, second := a.Spec.Template.Spec.Containers[0].Resources.Requests, b.Spec.Template.Spec.Containers[0].Resources.Requests
		return cmp.Or(second.Cpu().Cmp(*first.Cpu()), second.Memory().Cmp(*first.Memory()))
	})
	return batch
}

// scaleUpFor lets the scheduler and the autoscaler take turns until nothing changes.
func (a *autoscaler) scaleUpFor(ctx context.Context, w world, batch []*appsv1.Deployment) outcome {
	var templates []*corev1.Pod
	var pending []replica
	for number, deployment := range batch {
		owner := metav1.OwnerReference{Kind: "ReplicaSet", UID: types.UID(deployment.Name), Controller: new(true)}
		pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
		pod.OwnerReferences, templates = []metav1.OwnerReference{owner}, append(templates, pod)
		for i := range *deployment.Spec.Replicas {
			pending = append(pending, replica{Template: number, Name: fmt.Sprint(deployment.Name, "-", i)})
		}
	}

	nodes, known, used, placed := slices.Clone(w.nodes), map[string]bool{}, map[string]bool{}, 0
	for _, node := range nodes {
		known[node.Spec.ProviderID] = true
	}
	for {
		var left []*corev1.Pod
		bound := a.schedule(templates, pending)
		for i, r := range slices.Backward(pending) {
			if bound[i] == "" {
				left = append(left, r.of(templates))
			} else {
				placed, used[bound[i]], pending = placed+1, true, slices.Delete(pending, i, i+1)
			}
		}
		// Each step draws its templates anew, so one that does nothing is no end.
		joined := len(nodes)
		for draw := 0; draw < 4*draws && len(left) > 0 && len(nodes) == joined; draw++ {
			rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
			must(a.TemplateNodeInfoRegistry.Recompute(ctx, a.AutoscalingContext, nodes, a.daemonSets(), taintConfig, worldTime))
			must(a.state.UpdateNodes(ctx, nodes, time.Now()))
			_, err := a.orchestrator.ScaleUp(ctx, left, nodes, a.daemonSets(), a.TemplateNodeInfoRegistry.GetNodeInfos(), false)
			must(err)
			for _, g := range w.cloud.allGroups() {
				for _, machine := range g.listVMs() {
					if !known[machine.id] {
						machine.name = fmt.Sprintf("new-%04d", len(nodes))
						known[machine.id], nodes = true, append(nodes, g.realNode(machine, longAgo))
						a.join(nodes[len(nodes)-1])
					}
				}
				a.state.InvalidateNodeInstancesCacheEntry(ctx, g)
			}
		}
		if len(nodes) == joined {
			for _, node := range w.nodes {
				delete(used, node.Name)
			}
			return outcome{placed, len(used)}
		}
	}
}

func capacity(binary, folder string) outcome {
	command := exec.Command(binary, "capacity", "-A", "-f", folder, "--now", worldTime.Format(time.RFC3339), "-o", "json")
	command.Stderr = os.Stderr
	// It exits 1 at a wall.
	text, _ := command.Output()
	var answer struct {
		Workloads []struct {
			Reachable int
			Nodes     []struct{ Count int }
		}
	}
	must(json.Unmarshal(text, &answer))
	var ours outcome
	for _, workload := range answer.Workloads {
		ours.Placed += workload.Reachable
		for _, nodes := range workload.Nodes {
			ours.Nodes += nodes.Count
		}
	}
	return ours
}

func compareBatches(s settings) int {
	klog.SetLogger(logr.Discard())
	sizes, agreed, walled := readSizes(s.sizes), 0, 0
	for number := range uint64(s.batches) {
		d := dice{rand.New(rand.NewPCG(s.seed, number))}
		w := d.batchWorld(sizes)
		batch, wanted := d.batch(w), 0
		ctx, stop := context.WithCancel(context.Background())
		a := newAutoscaler(ctx, fake.NewSimpleClientset(w.objects...), w.cloud, firstOption{}, s.timing)
		a.observe(ctx, worldTime, w.nodes)

		objects := slices.Concat(w.objects, []runtime.Object{a.writeStatus(ctx, worldTime)})
		for _, deployment := range batch {
			objects, wanted = append(objects, deployment), wanted+int(*deployment.Spec.Replicas)
		}
		folder := filepath.Join(s.out, fmt.Sprintf("autoscaler-seed-%d-batch-%d", s.seed, number))
		saveInput(folder, objects, w.cloud.listPools())
		ours, theirs := capacity(s.provdiag, folder), a.scaleUpFor(ctx, w, batch)
		stop()

		if theirs.Placed < wanted {
			walled++
		}
		if ours.Placed == theirs.Placed && math.Abs(float64(ours.Nodes-theirs.Nodes)) <= 0.1*float64(theirs.Nodes) {
			agreed++
			must(os.RemoveAll(folder))
		} else {
			fmt.Printf("%s: of %d pods\n  autoscaler: %+v\n  provdiag:   %+v\n", folder, wanted, theirs, ours)
		}
	}
	share := func(count int) float64 { return float64(count) / float64(s.batches) }
	fmt.Printf("%.0f%% of the batches met a wall\nagreed on %d of %d\n", 100*share(walled), agreed, s.batches)
	if share(agreed) < leastBatchAgreement || share(walled) < leastWalled {
		return 1
	}
	return 0
}
