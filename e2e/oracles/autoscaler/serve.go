package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/cluster-autoscaler/pkg/expander/random"
)

// order is one line of standard input. Once carried out, it is answered with the list of pools.
type order struct {
	// Pools are created, or have their bounds changed. One that is not autoscaled grows to its count.
	Pools []pool
	// Faults, by pool, replace those that held before.
	Faults map[string]fault
	// Start starts the autoscaler, in place of any that runs. Its first step comes this many seconds later.
	Start *float64
}

// serve does one thing at a time, so that an order never lands in the middle of a step.
func serve(s settings) {
	// Only the named file will do: the usual fallbacks could find a real cluster.
	config := got(clientcmd.RESTConfigFromKubeConfig(got(os.ReadFile(s.kubeconfig))))
	config.QPS = -1
	ctx, kube := context.Background(), kubernetes.NewForConfigOrDie(config)
	cloud := newAzure(readSizes(s.sizes), s.boot)
	nodes := kubelet{kube: kube, cloud: cloud, joined: map[string]bool{}}

	var running *instance
	orders, ticks := readOrders(os.Stdin), time.Tick(s.scan)
	for {
		select {
		case <-ticks:
			nodes.registerNodes(ctx)
			if running != nil && time.Now().After(running.firstStep) {
				running.step(ctx)
			}
		case next, isOpen := <-orders:
			if !isOpen {
				return
			}
			for _, p := range next.Pools {
				cloud.apply(p)
			}
			if next.Faults != nil {
				cloud.setFaults(next.Faults)
			}
			nodes.registerNodes(ctx)
			if next.Start != nil {
				if running != nil {
					running.stop()
				}
				life, stop := context.WithCancel(ctx)
				firstStep := time.Now().Add(time.Duration(*next.Start * float64(time.Second)))
				running = &instance{newAutoscaler(life, kube, cloud, random.NewStrategy(), s.timing), firstStep, stop}
			}
			got(os.Stdout.Write(cloud.listPools()))
		}
	}
}

// instance is one life of the autoscaler. A restart loses its backoff and its scale-ups, and the VMs stay.
type instance struct {
	*autoscaler
	firstStep time.Time
	stop      context.CancelFunc
}

func readOrders(input io.Reader) <-chan order {
	orders, decoder := make(chan order), json.NewDecoder(input)
	decoder.DisallowUnknownFields()
	go func() {
		defer close(orders)
		for {
			var next order
			err := decoder.Decode(&next)
			if errors.Is(err, io.EOF) {
				return
			}
			must(err)
			orders <- next
		}
	}()
	return orders
}
