// Kueue's own queues, scheduler and controllers for Jobs, pods and ProvisioningRequests, on the cluster of $KUBECONFIG.
// Its webhooks are left out, so a test suspends its Jobs and gates its pods itself.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	autoscaling "k8s.io/autoscaler/cluster-autoscaler/apis/provisioningrequest/autoscaling.x-k8s.io/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	config "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	queuecache "sigs.k8s.io/kueue/pkg/cache/queue"
	quotacache "sigs.k8s.io/kueue/pkg/cache/scheduler"
	"sigs.k8s.io/kueue/pkg/controller/admissionchecks/provisioning"
	"sigs.k8s.io/kueue/pkg/controller/core"
	"sigs.k8s.io/kueue/pkg/controller/core/indexer"
	"sigs.k8s.io/kueue/pkg/controller/jobframework"
	"sigs.k8s.io/kueue/pkg/controller/jobs/job"
	"sigs.k8s.io/kueue/pkg/controller/jobs/pod"
	"sigs.k8s.io/kueue/pkg/scheduler"
	"sigs.k8s.io/kueue/pkg/scheduler/preemption/expectations"
)

func main() {
	podsReady := flag.Duration("pods-ready", 0, "evict a Workload whose pods are not ready after this long")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	must(kueue.AddToScheme(scheme.Scheme))
	must(autoscaling.AddToScheme(scheme.Scheme))

	ctx := ctrl.SetupSignalHandler()
	manager := got(ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}}))
	client, indexes, events := manager.GetClient(), manager.GetFieldIndexer(), manager.GetEventRecorderFor
	must(indexer.Setup(ctx, indexes))
	must(provisioning.SetupIndexer(ctx, indexes))
	must(job.SetupIndexes(ctx, indexes))
	must(pod.SetupIndexes(ctx, indexes))

	settings := configuration(*podsReady)
	quotas, requeuer, preemptions := quotacache.New(client), queuecache.NewRequeuer(), expectations.New()
	queues := queuecache.NewManager(client, quotas, requeuer, queuecache.WithPreemptionExpectations(preemptions))
	must(manager.Add(requeuer))
	got(core.SetupControllers(manager, queues, quotas, settings, nil, preemptions, nil))
	must(got(provisioning.NewController(client, events("provisioning"), nil)).SetupWithManager(manager))

	options := []jobframework.Option{
		jobframework.WithCache(quotas),
		jobframework.WithQueues(queues),
		jobframework.WithWaitForPodsReady(settings.WaitForPodsReady),
		jobframework.WithManagedJobsNamespaceSelector(labels.Everything()),
	}
	must(got(job.NewReconciler(ctx, client, indexes, events("jobs"), options...)).SetupWithManager(manager))
	must(got(pod.NewReconciler(ctx, client, indexes, events("pods"), options...)).SetupWithManager(manager))
	must(manager.Add(scheduler.New(queues, quotas, client, events("admission"), scheduler.WithPreemptionExpectations(preemptions))))

	go queues.CleanUpOnContext(ctx)
	go quotas.CleanUpOnContext(ctx)
	must(manager.Start(ctx))
}

func configuration(podsReady time.Duration) *config.Configuration {
	settings := &config.Configuration{}
	if podsReady > 0 {
		settings.WaitForPodsReady = &config.WaitForPodsReady{Timeout: meta.Duration{Duration: podsReady}}
	}
	config.SetDefaults_Configuration(settings)
	return settings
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
