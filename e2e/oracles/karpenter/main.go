// Command rig runs real Karpenter and its Azure provider on the provider's in-memory fake of Azure.
//
//	rig serve         runs the controllers against KUBECONFIG, and takes faults on standard input
//	rig differential  compares Karpenter's scheduler with provdiag on random clusters
//	rig fixes         applies provdiag's verified fixes, and has Karpenter judge the pods again
//
// The provider's own operator and credentials are never constructed: they would reach for a metadata address.
package main

import (
	"flag"
	"fmt"
	"os"
)

type settings struct {
	sizes     string
	provdiag  string
	out       string
	seed      uint64
	pods      int
	batches   int
	scheduler string
	machines  bool
}

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: rig serve|differential|fixes --sizes FILE [options]")
		os.Exit(2)
	}
	var s settings
	flags := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	flags.StringVar(&s.sizes, "sizes", "", "CSV of VM sizes: name, quota_family, vcpu, memory_mib, gpus, arch")
	flags.StringVar(&s.provdiag, "provdiag", "provdiag", "the binary under test")
	flags.StringVar(&s.out, "out", "disagreements", "the folder that gets each disagreement as a small case")
	flags.Uint64Var(&s.seed, "seed", 1, "seeds the generator")
	flags.IntVar(&s.pods, "pods", 500, "how many pods to judge")
	flags.IntVar(&s.batches, "batches", 0, "how many batches of pods to judge, in place of single pods")
	flags.StringVar(&s.scheduler, "scheduler", "", "the autoscaler's rig, which batches need")
	flags.BoolVar(&s.machines, "machines", false, "provision through the AKS machine API instead of VMs")
	must(flags.Parse(os.Args[2:]))
	command := os.Args[1]
	// Karpenter parses the process's arguments again for each controller, and panics on ours.
	os.Args = os.Args[:1]
	configure(s.machines)

	switch command {
	case "serve":
		serve(s)
	case "differential":
		if s.batches > 0 {
			os.Exit(compareBatches(s))
		}
		os.Exit(differential(s))
	case "fixes":
		os.Exit(fixes(s))
	default:
		must(fmt.Errorf("unknown command %q", command))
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
