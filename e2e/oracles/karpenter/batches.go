package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/Azure/azure-sdk-for-go/services/compute/mgmt/2022-08-01/compute" //nolint:staticcheck // The provider's fake takes its sizes in this type.
	"github.com/Azure/karpenter-provider-azure/pkg/fake"
	"github.com/Azure/karpenter-provider-azure/pkg/providers/pricing"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// A run fails below this share of agreement, or of batches that meet a wall.
const leastBatchAgreement, leastWalled = 0.98, 1.0 / 3

// batchWorld has limits that a batch can reach, and room on some nodes.
func (d dice) batchWorld() *world {
	w := d.world()
	for _, pool := range w.pools {
		// Karpenter does not charge a limit on nodes within a round, so how far it overshoots one is a race.
		pool.Spec.Limits = nil
		if limit := pick(d, [2]string{"cpu", "20"}, [2]string{"cpu", "64"}, [2]string{"cpu", "200"}, [2]string{"cpu", "1000"},
			[2]string{"memory", "256Gi"}, [2]string{"nvidia.com/gpu", "0"}); pool.Spec.Replicas == nil && d.chance(60) {
			pool.Spec.Limits = karpv1.Limits{corev1.ResourceName(limit[0]): resource.MustParse(limit[1])}
		}
	}
	for _, object := range w.objects {
		if node, isNode := object.(*corev1.Node); isNode && d.chance(40) {
			node.Status.Capacity["pods"] = resource.MustParse("30")
		}
	}
	return w
}

// batch draws one to three workloads, with 1 to 500 pods in all, largest pods first. Most can get their first node.
func (d dice) batch(w *world, rule func(*corev1.Pod) ruling) []*appsv1.Deployment {
	total := int(math.Round(math.Pow(500, math.Sqrt(d.Float64()))))
	var batch []*appsv1.Deployment
	for shapes := min(total, pick(d, 1, 1, 2, 3)); shapes > 0; shapes-- {
		count := total
		if shapes > 1 {
			count = 1 + d.IntN(total-shapes+1)
		}
		total -= count
		name := fmt.Sprint("batch-", len(batch))
		deployment := d.deployment(w, name)
		for tries := pick(d, 0, 5, 5, 5, 5, 5); tries > 0 && rule(podOf(deployment)).Failure != ""; tries-- {
			deployment = d.deployment(w, name)
		}
		deployment.Spec.Replicas, batch = new(int32(count)), append(batch, deployment)
	}
	slices.SortStableFunc(batch, func(a, b *appsv1.Deployment) int {
		first, second := resources.RequestsForPods(podOf(a)), resources.RequestsForPods(podOf(b))
		return cmp.Or(second.Cpu().Cmp(*first.Cpu()), second.Memory().Cmp(*first.Memory()))
	})
	return batch
}

// sell narrows the region to the sizes that the generator names and, as a rule, a tenth of the families.
// Karpenter's time grows with the sizes, and a real region has only some of them.
func (j *judge) sell(d dice, all []compute.ResourceSku) {
	share, isSold := map[bool]int{true: 100, false: 10}[d.chance(2)], map[string]bool{}
	fake.ResourceSkus[region] = slices.DeleteFunc(slices.Clone(all), func(sku compute.ResourceSku) bool {
		if _, isDrawn := isSold[*sku.Family]; !isDrawn {
			isSold[*sku.Family] = d.chance(share)
		}
		return !isSold[*sku.Family] && !slices.Contains(sizeNames, *sku.Name)
	})
	must(j.azure.InstanceTypesProvider.UpdateInstanceTypes(j.ctx))
}

// skuList says which sizes the fake's region offers, as `az vm list-skus` would, and leaves their figures to provdiag.
func skuList() []byte {
	var records []any
	for _, sku := range fake.ResourceSkus[region] {
		records = append(records, map[string]any{"resourceType": "virtualMachines", "name": *sku.Name, "restrictions": []any{},
			"locationInfo": []any{map[string]any{"location": region, "zones": []string{"1", "2", "3"}}}})
	}
	return got(json.Marshal(records))
}

// capacity has no cost for a size without a price. Karpenter's stand-in for one then takes its place.
func (j *judge) capacity(binary string, input []byte) outcome {
	command := exec.Command(binary, "capacity", "-A", "-f", "-", "-o", "json")
	command.Stdin, command.Stderr = bytes.NewReader(input), os.Stderr
	// It exits 1 at a wall.
	text, _ := command.Output()
	var answer struct {
		Workloads []struct {
			Name       string
			Reachable  int
			HourlyCost string
			Nodes      []struct {
				Size  string
				Count int
			}
		}
	}
	must(json.Unmarshal(text, &answer))
	ours := newOutcome()
	for _, workload := range answer.Workloads {
		ours.Placed, ours.Each[workload.Name] = ours.Placed+workload.Reachable, workload.Reachable
		if workload.HourlyCost != "" {
			ours.Cost += got(strconv.ParseFloat(workload.HourlyCost, 64))
		}
		for _, nodes := range workload.Nodes {
			ours.Sizes[nodes.Size] += nodes.Count
			if price, isKnown := j.azure.PricingProvider.OnDemandPrice(nodes.Size); workload.HourlyCost == "" {
				ours.Cost += float64(nodes.Count) * map[bool]float64{true: price, false: pricing.MissingPrice}[isKnown]
			}
		}
	}
	return ours
}

func (o outcome) agrees(theirs outcome) bool {
	return o.Placed == theirs.Placed && math.Abs(o.Cost-theirs.Cost) <= 0.1*theirs.Cost
}

func compareBatches(s settings) int {
	debug.SetGCPercent(400)
	judge, scheduler := newJudge(s.sizes), startScheduler(s.scheduler)
	sizes, agreed, walled := fake.ResourceSkus[region], 0, 0
	for number := range uint64(s.batches) {
		d := dice{rand.New(rand.NewPCG(s.seed, number))}
		w := d.batchWorld()
		judge.sell(d, sizes)
		batch, objects, wanted := d.batch(w, judge.session(w.objects)), slices.Clone[[]client.Object](w.objects), 0
		for _, deployment := range batch {
			objects, wanted = append(objects, deployment), wanted+int(*deployment.Spec.Replicas)
		}
		input := slices.Concat(asList(objects), skuList())
		ours, theirs := judge.capacity(s.provdiag, input), judge.pack(w.objects, batch, scheduler)
		if theirs.Placed < wanted {
			walled++
		}
		if ours.agrees(theirs) {
			agreed++
		} else {
			file := filepath.Join(s.out, fmt.Sprintf("seed-%d-batch-%d.json", s.seed, number))
			fmt.Printf("%s: of %d pods\n  Karpenter: %+v\n  provdiag:  %+v\n", file, wanted, theirs, ours)
			must(os.MkdirAll(s.out, 0o755))
			must(os.WriteFile(file, input, 0o644))
		}
		if (number+1)%100 == 0 {
			fmt.Fprintf(os.Stderr, "%d batches judged\n", number+1)
		}
	}
	share := func(count int) float64 { return float64(count) / float64(s.batches) }
	fmt.Printf("%.0f%% of the batches met a wall\nagreed on %d of %d\n", 100*share(walled), agreed, s.batches)
	if share(agreed) < leastBatchAgreement || share(walled) < leastWalled {
		return 1
	}
	return 0
}
