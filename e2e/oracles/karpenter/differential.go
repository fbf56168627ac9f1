package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	podsPerWorld = 25
	mostRounds   = 18
	// A run fails below this share of agreement, or outside this share of blocked pods.
	leastAgreement, leastBlocked, mostBlocked = 0.995, 0.30, 0.70
)

var topologyReasons = []string{"TopologySpreadUnsatisfiable", "PodAffinityUnsatisfiable"}

// meanings gives the reasons that each of Karpenter's failures can stand for. The first match counts.
var meanings = []struct {
	text    string
	reasons []string
}{
	{"invalid: configured to not run", []string{"IgnoredByProvisioner", "InvalidPodConstraints"}},
	{"invalid: getting persistent volume claim", []string{"VolumeClaimUnbound"}},
	{"invalid: failed to validate pvc", []string{"VolumeClaimUnbound"}},
	{"invalid: ", []string{"InvalidPodConstraints"}},
	{"did not tolerate", []string{"TaintNotTolerated"}},
	{"limits", []string{"NodePoolLimitReached"}},
	{"incompatible requirements, label", []string{"LabelNotDefined", "PinnedToFixedPool"}},
	{"incompatible requirements, key", []string{"RequirementsConflict"}},
	{"incompatible volume requirements", []string{"VolumeZoneConflict"}},
	// Two topology rules or two volumes that leave no common domain show only as a requirement that nothing meets.
	{"topology.kubernetes.io/zone DoesNotExist", append([]string{"NoMatchingInstanceType", "RequirementsConflict", "VolumeZoneConflict"}, topologyReasons...)},
	{"constraint for topology spread", topologyReasons[:1]},
	{"constraint for pod", topologyReasons[1:]},
	// Limits are applied first, and the message then blames whatever removed the remaining sizes.
	{"minValues requirement is not met", []string{"MinValuesNotMet", "NodePoolLimitReached"}},
	{"no instance type", []string{"PodTooLarge", "ResourceNotOffered", "NoMatchingInstanceType", "HostPortConflict",
		"NodePoolLimitReached", "RequirementsConflict", "VolumeZoneConflict"}},
	// Without the word "incompatible", these two are about a domain that topology chose.
	{"does not have known values", topologyReasons},
	{" not in ", topologyReasons},
}

// launchesFrom returns the pool that provdiag expects Karpenter to launch from. That includes a pod whose rules
// Karpenter misreads, for which provdiag predicts a node that is of no use.
func (d diagnosis) launchesFrom() string {
	expects := d.Reason == "ProvisionerSilent" || d.Reason == "NodeOnItsWay" || d.Reason == "InvalidPodConstraints"
	if expects && len(d.Pools) > 0 && d.Pools[0].Verdict == "Fits" {
		return d.Pools[0].Name
	}
	return ""
}

func agree(theirs ruling, ours diagnosis) bool {
	if theirs.Failure == "" || ours.launchesFrom() != "" || ours.Reason == "Unknown" || ours.Reason == "" {
		return theirs.Failure == "" && theirs.Pool == ours.launchesFrom()
	}
	var blockers []string
	allExcluded := true
	// A fault of the pod itself blocks it in every pool.
	if ours.Pool == "" {
		blockers = append(blockers, ours.Reason)
	}
	for _, pool := range ours.Pools {
		allExcluded = allExcluded && (pool.Verdict == "Excluded" || pool.Kind != "NodePool")
		for _, blocker := range pool.Blockers {
			if pool.Kind == "NodePool" && (pool.Name == theirs.Pool || theirs.Pool == "") {
				blockers = append(blockers, blocker.Reason)
			}
		}
	}
	if strings.HasPrefix(theirs.Failure, "no pool: ") {
		return allExcluded
	}
	for _, meaning := range meanings {
		if strings.Contains(theirs.Failure, meaning.text) {
			return slices.ContainsFunc(meaning.reasons, func(reason string) bool { return slices.Contains(blockers, reason) })
		}
	}
	return false
}

// withZonesTurned reorders the zones of each volume. Karpenter tries them all, and reports only the last one's error.
func withZonesTurned(objects []client.Object, places int) []client.Object {
	turned := slices.Clone(objects)
	for i, object := range objects {
		switch own := object.DeepCopyObject().(type) {
		case *corev1.PersistentVolume:
			own.Spec.NodeAffinity.Required.NodeSelectorTerms, turned[i] = turn(own.Spec.NodeAffinity.Required.NodeSelectorTerms, places), own
		case *storagev1.StorageClass:
			own.AllowedTopologies, turned[i] = turn(own.AllowedTopologies, places), own
		}
	}
	return turned
}

func turn[T any](list []T, places int) []T {
	places %= max(len(list), 1)
	return slices.Concat(list[places:], list[:places])
}

func differential(s settings) int {
	debug.SetGCPercent(400)
	judge := newJudge(s.sizes)
	total, agreed, late, blocked, byReason := 0, 0, 0, 0, map[string][2]int{}
	for number := uint64(0); total < s.pods; number++ {
		d := dice{rand.New(rand.NewPCG(s.seed, number))}
		w := d.world()
		var pods []client.Object
		for i := range min(podsPerWorld, s.pods-total) {
			pods = append(pods, podOf(d.deployment(w, fmt.Sprint("pod-", i))))
		}
		diagnoses, rule := explain(s.provdiag, slices.Concat(w.objects, pods)), judge.session(w.objects)
		for _, pod := range pods {
			theirs, ours := rule(pod.(*corev1.Pod)), diagnoses[pod.GetName()]
			// Karpenter breaks ties between topology domains at random, and plans again every ten seconds.
			if !agree(theirs, ours) {
				for round := 1; round < mostRounds && !agree(theirs, ours); round++ {
					if strings.Contains(theirs.Failure, "incompatible volume requirements") {
						theirs = judge.session(withZonesTurned(w.objects, round))(pod.(*corev1.Pod))
					} else {
						theirs = rule(pod.(*corev1.Pod))
					}
				}
				if agree(theirs, ours) {
					late++
				}
			}
			counts := byReason[ours.Reason]
			total, counts[1] = total+1, counts[1]+1
			if theirs.Failure != "" {
				blocked++
			}
			if agree(theirs, ours) {
				agreed, counts[0] = agreed+1, counts[0]+1
			} else {
				name := fmt.Sprintf("seed-%d-world-%d-%s", s.seed, number, pod.GetName())
				fmt.Printf("%s\n  Karpenter: %q %.260s\n  provdiag:  %q %s: %s\n", name, theirs.Pool, theirs.Failure, ours.Pool, ours.Reason, ours.Summary)
				saveCase(filepath.Join(s.out, name), append(slices.Clone(w.objects), pod), theirs)
			}
			byReason[ours.Reason] = counts
			if total%500 == 0 {
				fmt.Fprintf(os.Stderr, "%d pods judged\n", total)
			}
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		fmt.Printf("%-28s %5d of %5d\n", reason, byReason[reason][0], byReason[reason][1])
	}
	share := func(count int) float64 { return float64(count) / float64(total) }
	fmt.Printf("Karpenter blocked %.0f%% of the pods; %d agreed only in a later round\nagreed on %d of %d\n", 100*share(blocked), late, agreed, total)
	if share(agreed) < leastAgreement || share(blocked) < leastBlocked || share(blocked) > mostBlocked {
		return 1
	}
	return 0
}

func saveCase(folder string, objects []client.Object, theirs ruling) {
	must(os.MkdirAll(folder, 0o755))
	must(os.WriteFile(filepath.Join(folder, "cluster.json"), asList(objects), 0o644))
	must(os.WriteFile(filepath.Join(folder, "karpenter.txt"), append(got(json.Marshal(theirs)), '\n'), 0o644))
}
