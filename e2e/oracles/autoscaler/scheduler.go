package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/clustersnapshot"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/framework"
)

// byName makes the first node that passes kube-scheduler's filters take a pod, in place of its scores.
var byName = clustersnapshot.SchedulingOptions{
	NodeOrdering: clustersnapshot.NewPriorityNodeOrderMapping(func(a, b *framework.NodeInfo) bool { return a.Node().Name < b.Node().Name }),
}

// join adds a node with the pods that the DaemonSet controller gives it.
func (a *autoscaler) join(node *corev1.Node) {
	var sets []appsv1.DaemonSet
	for _, set := range a.daemonSets() {
		sets = append(sets, *set)
	}
	must(a.ClusterSnapshot.AddNodeInfo(framework.NewNodeInfo(node, nil)))
	for _, pod := range daemonPods(node, sets) {
		// The API server takes a limit for a missing request.
		if own := &pod.Spec.Containers[0].Resources; own.Requests == nil {
			own.Requests = own.Limits
		}
		must(a.ClusterSnapshot.ForceAddPod(pod, node.Name))
	}
}

// replica is a pod of one of the templates, with the node that a provisioner meant for it, if any.
type replica struct {
	Template   int
	Name, Node string
}

func (r replica) of(templates []*corev1.Pod) *corev1.Pod {
	pod := templates[r.Template].DeepCopy()
	pod.Name, pod.UID = r.Name, types.UID(r.Name)
	return pod
}

// schedule returns each pod's node, or nothing. Those that have a node in mind are tried there first.
func (a *autoscaler) schedule(templates []*corev1.Pod, pending []replica) []string {
	nodes := make([]string, len(pending))
	for i, r := range pending {
		if r.Node != "" && a.ClusterSnapshot.SchedulePod(r.of(templates), r.Node) == nil {
			nodes[i] = r.Node
		}
	}
	for hasBound := true; hasBound; {
		hasBound = false
		refused := -1
		for i, r := range pending {
			if nodes[i] != "" || r.Template == refused {
				continue
			}
			if node, err := a.ClusterSnapshot.SchedulePodOnAnyNodeMatching(r.of(templates), byName); err == nil {
				nodes[i], hasBound = node, true
			} else {
				refused = r.Template
			}
		}
	}
	return nodes
}

// lendScheduler answers the Karpenter rig, which cannot import kube-scheduler. A request with objects starts anew.
func lendScheduler(s settings) {
	klog.SetLogger(logr.Discard())
	requests, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var a *autoscaler
	stop := func() {}
	for {
		var request struct {
			Objects   []json.RawMessage
			Nodes     []*corev1.Node
			Templates []*corev1.Pod
			Pending   []replica
		}
		err := requests.Decode(&request)
		if errors.Is(err, io.EOF) {
			stop()
			return
		}
		must(err)
		if request.Objects != nil {
			stop()
			a, stop = schedulerOf(request.Objects, s.timing)
		}
		for _, node := range request.Nodes {
			a.join(node)
		}
		must(answers.Encode(a.schedule(request.Templates, request.Pending)))
	}
}

func schedulerOf(raw []json.RawMessage, t timing) (*autoscaler, func()) {
	var objects []runtime.Object
	for _, text := range raw {
		if object, _, err := scheme.Codecs.UniversalDeserializer().Decode(text, nil, nil); !runtime.IsNotRegisteredError(err) {
			objects = append(objects, got(object, err))
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	a := newAutoscaler(ctx, fake.NewSimpleClientset(objects...), newAzure(nil, 0), &optionsOnly{}, t)
	must(a.ClusterSnapshot.SetClusterState(ctx, got(a.AllNodeLister().List()), got(a.AllPodLister().List()), got(a.DraProvider.Snapshot()), nil))
	return a, stop
}
