package main

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cluster-autoscaler/pkg/utils/taints"
)

const (
	namespace    = "shop"
	daemonPort   = 9100
	anyZoneClass = "any-zone"
	oneZoneClass = "one-zone"
	armSize      = "Standard_D4ps_v5"
)

var (
	// worldTime is fixed, so that a saved case gives the same answer on any day.
	worldTime = time.Date(2026, 3, 2, 10, 30, 0, 0, time.UTC)
	longAgo   = worldTime.Add(-10 * time.Hour)

	apps       = []string{"web", "db", "cache"}
	teams      = []string{"red", "blue"}
	usualSizes = []string{"Standard_D2s_v5", "Standard_D4s_v5", "Standard_D8s_v5", "Standard_D16s_v5", "Standard_E4s_v5", "Standard_F8s_v2"}
	gpuSizes   = []string{"Standard_NC4as_T4_v3", "Standard_NC24ads_A100_v4", "Standard_NC64as_T4_v3"}
)

type world struct {
	pools   []pool
	cloud   *azure
	nodes   []*corev1.Node
	objects []runtime.Object
}

func noSchedule(key, value string) corev1.Taint {
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}
}

func (d dice) world(sizes map[string]size) world {
	system := pool{Name: "system", System: true, Zones: d.zones(), Scales: []scale{{Size: "Standard_D4s_v5", Count: 1 + d.IntN(3)}}}
	if d.chance(75) {
		system.Taints = []corev1.Taint{noSchedule("CriticalAddonsOnly", "true")}
	}
	pools := []pool{system}
	for _, name := range []string{"apps", "batch", "data", "extra"}[:pick(d, 1, 2, 3, 3, 4, 4)] {
		pools = append(pools, d.pool(name))
	}
	return d.worldOf(sizes, pools, true)
}

func (d dice) worldOf(sizes map[string]size, pools []pool, hasMishaps bool) world {
	w := world{cloud: newAzure(sizes, 0), pools: pools}
	for _, p := range w.pools {
		w.cloud.apply(p)
	}

	var sets []appsv1.DaemonSet
	for number := range d.IntN(4) {
		set := d.daemonSet(number)
		sets, w.objects = append(sets, *set), append(w.objects, set)
	}
	for _, g := range w.cloud.allGroups() {
		for _, machine := range g.listVMs() {
			node := g.realNode(machine, longAgo)
			daemons := daemonPods(node, sets)
			for _, pod := range append(daemons, d.tenant(node, daemons)) {
				w.objects = append(w.objects, pod)
			}
			if hasMishaps {
				d.mishap(node, g.pool)
			}
			w.nodes, w.objects = append(w.nodes, node), append(w.objects, node)
		}
	}
	w.objects = append(w.objects, storageClass(anyZoneClass), storageClass(oneZoneClass, d.zoneLabel()),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	return w
}

func (d dice) zones() []string {
	return pick(d, nil, []string{"1"}, []string{"1"}, []string{"2"}, []string{"3"}, []string{"1", "2"}, []string{"1", "2", "3"}, []string{"1", "2", "3"})
}

func (d dice) zoneLabel() string { return fmt.Sprint(region, "-", 1+d.IntN(3)) }

func (d dice) pool(name string) pool {
	p := pool{Name: name, Zones: d.zones(), Labels: map[string]string{}, MaxPods: pick[int64](d, 30, 110, 250), DiskGB: pick[int64](d, 64, 128, 256)}
	vmSizes := []string{pick(d, usualSizes...)}
	switch roll := d.IntN(100); {
	case roll < 18:
		p.VirtualMachines, vmSizes = true, nil
		for _, position := range d.Perm(len(usualSizes))[:1+d.IntN(3)] {
			vmSizes = append(vmSizes, usualSizes[position])
		}
	case roll < 33:
		vmSizes[0] = pick(d, gpuSizes...)
		if d.chance(60) {
			p.Taints = append(p.Taints, noSchedule("sku", "gpu"))
		}
	case roll < 38:
		vmSizes[0] = armSize
	case roll < 48:
		p.Labels[spotKey], p.Taints = "spot", append(p.Taints, noSchedule(spotKey, "spot"))
	}
	isFixed := d.chance(10)
	for _, vmSize := range vmSizes {
		p.Scales = append(p.Scales, d.scale(vmSize, isFixed))
	}

	if d.chance(60) {
		p.Labels["team"] = pick(d, teams...)
	}
	if d.chance(22) {
		effect := pick(d, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
		p.Taints = append(p.Taints, corev1.Taint{Key: "dedicated", Value: pick(d, teams...), Effect: effect})
	}
	if d.chance(12) {
		p.Taints = append(p.Taints, noSchedule(pick(d, taints.StartupTaintPrefix, taints.IgnoreTaintPrefix)+"warming", "true"))
	}
	return p
}

func (d dice) scale(vmSize string, isFixed bool) scale {
	s := scale{Size: vmSize, Count: pick(d, 0, 0, 1, 1, 2, 3)}
	// Which architecture AKS's own build guesses for an empty Arm pool is not published.
	if vmSize == armSize {
		s.Count = max(s.Count, 1)
	}
	if !isFixed {
		s.Min, s.Max = d.IntN(s.Count+1), max(1, s.Count+pick(d, 0, 1, 2, 5, 10))
	}
	return s
}

// mishap sometimes sets a node apart from the others of its pool.
func (d dice) mishap(node *corev1.Node, p pool) {
	switch roll := d.IntN(100); {
	case roll < 4:
		node.Spec.Unschedulable = true
		node.Spec.Taints = append(node.Spec.Taints, noSchedule(corev1.TaintNodeUnschedulable, ""))
	case roll < 7:
		node.Status.Conditions[0].Status = corev1.ConditionUnknown
		node.Spec.Taints = append(node.Spec.Taints, noSchedule(corev1.TaintNodeUnreachable, ""))
	case roll < 12:
		node.Spec.Taints = append(node.Spec.Taints, noSchedule(taints.StatusTaintPrefix+"draining", "true"))
	case roll < 15:
		node.Spec.Taints = append(node.Spec.Taints, noSchedule("set-by-hand", "true"))
	case roll < 30:
		// It still has the pool's startup taints, if there are any.
		node.Spec.Taints = slices.Clone(p.Taints)
	}
}

func (d dice) daemonSet(number int) *appsv1.DaemonSet {
	name := fmt.Sprint("daemon-", number)
	spec := corev1.PodSpec{Containers: []corev1.Container{container(pick(d, "50m", "100m", "300m"), pick(d, "64Mi", "256Mi", "512Mi"))}}
	if d.chance(70) {
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	if d.chance(30) {
		spec.NodeSelector = pick(d, map[string]string{"team": pick(d, teams...)}, map[string]string{acceleratorKey: "nvidia"})
	}
	if number == 0 && d.chance(60) {
		spec.Containers[0].Ports = hostPort(daemonPort)
	}
	own := map[string]string{"app": name}
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "kube-system", UID: types.UID(name)},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: own},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: own}, Spec: spec},
		},
	}
}

// tenant takes nearly all of a node's CPU, or now and then half of it.
func (d dice) tenant(node *corev1.Node, daemons []*corev1.Pod) *corev1.Pod {
	free := node.Status.Allocatable.Cpu().MilliValue()
	for _, pod := range daemons {
		free -= pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
	}
	taken := free - 50
	if d.chance(15) {
		taken = free / 2
	}
	name := "tenant-" + node.Name
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, UID: types.UID(name), Labels: map[string]string{"app": pick(d, apps...)}},
		Spec: corev1.PodSpec{
			NodeName: node.Name, Containers: []corev1.Container{container(fmt.Sprint(taken, "m"), "1Gi")},
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

func container(cpu, memory string) corev1.Container {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	return corev1.Container{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: requests}}
}

func hostPort(port int32) []corev1.ContainerPort {
	return []corev1.ContainerPort{{ContainerPort: port, HostPort: port, Protocol: corev1.ProtocolTCP}}
}

func storageClass(name string, zones ...string) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: diskDriver,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	if len(zones) > 0 {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: diskZoneKey, Values: zones}},
		}}
	}
	return class
}
