// Command rig runs the scale-up half of the real Cluster Autoscaler on a stand-in for AKS's agent pools.
//
//	rig serve         runs it against --kubeconfig, and takes pools and faults on standard input
//	rig differential  compares it with provdiag on random clusters
//	rig schedule      binds pods by kube-scheduler's filters, for the Karpenter rig
//
// The decisions, the backoff, the status and the events are upstream's. The loop that calls them is ours.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"
)

type settings struct {
	sizes      string
	kubeconfig string
	provdiag   string
	out        string
	seed       uint64
	pods       int
	batches    int
	timing
}

// timing is shortened, because upstream reads the wall clock.
type timing struct {
	scan, boot, provision, backoff time.Duration
}

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: rig serve|differential|schedule --sizes FILE [options]")
		os.Exit(2)
	}
	var s settings
	flags := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	flags.StringVar(&s.sizes, "sizes", "", "CSV of VM sizes: name, quota_family, vcpu, memory_mib, gpus, arch")
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "the cluster to serve")
	flags.StringVar(&s.provdiag, "provdiag", "provdiag", "the binary under test")
	flags.StringVar(&s.out, "out", "disagreements", "the folder that gets each disagreement as a small case")
	flags.Uint64Var(&s.seed, "seed", 1, "seeds the generator")
	flags.IntVar(&s.pods, "pods", 500, "how many pods to judge")
	flags.IntVar(&s.batches, "batches", 0, "how many batches of pods to judge, in place of single pods")
	flags.DurationVar(&s.scan, "scan-interval", 250*time.Millisecond, "the pause between two steps")
	flags.DurationVar(&s.boot, "boot-time", time.Second, "how long a VM takes to join, or to fail")
	flags.DurationVar(&s.provision, "max-node-provision-time", 15*time.Minute, "when a scale-up times out")
	flags.DurationVar(&s.backoff, "backoff", 5*time.Minute, "the first backoff; later ones last up to twice as long")
	must(flags.Parse(os.Args[2:]))

	switch os.Args[1] {
	case "serve":
		serve(s)
	case "differential":
		if s.batches > 0 {
			os.Exit(compareBatches(s))
		}
		os.Exit(differential(s))
	case "schedule":
		lendScheduler(s)
	default:
		must(fmt.Errorf("unknown command %q", os.Args[1]))
	}
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		os.Exit(2)
	}
}

func got[T any](value T, err error) T {
	must(err)
	return value
}
