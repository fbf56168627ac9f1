package main

import (
	"encoding/json"
	"os"
	"os/exec"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scheduler is kube-scheduler's filters, which the autoscaler's rig lends us.
type scheduler struct {
	requests *json.Encoder
	answers  *json.Decoder
}

// replica is a pod of one of the templates, with the node that Karpenter meant for it, if any.
type replica struct {
	Template   int
	Name, Node string
}

func startScheduler(rig string) scheduler {
	command := exec.Command(rig, "schedule")
	command.Stderr = os.Stderr
	s := scheduler{json.NewEncoder(got(command.StdinPipe())), json.NewDecoder(got(command.StdoutPipe()))}
	must(command.Start())
	return s
}

// schedule adds the nodes, and returns each pod's node or nothing. With objects, it starts from them anew.
func (s scheduler) schedule(objects []client.Object, nodes []*corev1.Node, templates []*corev1.Pod, pending []replica) []string {
	must(s.requests.Encode(map[string]any{"Objects": withKinds(objects), "Nodes": nodes, "Templates": templates, "Pending": pending}))
	var bound []string
	must(s.answers.Decode(&bound))
	return bound
}
