package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"

	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

type diagnosis struct {
	Reason  string
	Pool    string
	Summary string
	Pools   []struct {
		Name, Kind, Verdict string
		Blockers            []struct{ Reason string }
	}
	Fixes []struct {
		Verified bool
		Command  string
		Target   struct{ Kind, Name string }
	}
}

func withKinds(objects []client.Object) []client.Object {
	for _, object := range objects {
		object.GetObjectKind().SetGroupVersionKind(got(apiutil.GVKForObject(object, scheme.Scheme)))
	}
	return objects
}

// asList gives the objects as `kubectl get -o json` would, one to a line.
func asList(objects []client.Object) []byte {
	var lines [][]byte
	for _, object := range withKinds(objects) {
		lines = append(lines, got(json.Marshal(object)))
	}
	return []byte(`{"apiVersion":"v1","kind":"List","items":[` + "\n" + string(bytes.Join(lines, []byte(",\n"))) + "\n]}\n")
}

// explain runs the binary on the objects alone, and returns the diagnoses by pod name.
func explain(binary string, objects []client.Object) map[string]diagnosis {
	command := exec.Command(binary, "explain", "-A", "-f", "-", "-o", "json")
	command.Stdin, command.Stderr = bytes.NewReader(asList(objects)), os.Stderr
	var list struct {
		Items []struct {
			Metadata struct{ Name string }
			Status   diagnosis
		}
	}
	must(json.Unmarshal(got(command.Output()), &list))
	byPod := map[string]diagnosis{}
	for _, item := range list.Items {
		byPod[item.Metadata.Name] = item.Status
	}
	return byPod
}
