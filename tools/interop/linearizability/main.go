// Linearizability runs an ensemble of real processes under faults, and checks what its clients saw.
package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	exitFailed          = 1
	exitUsage           = 2
	exitNotLinearizable = 3
	exitNoNamespaces    = 77
)

// patience bounds every wait. It is generous, since this tests correctness and not speed.
const patience = 30 * time.Second

func main() {
	// A parent-death signal follows the thread that started the child.
	runtime.LockOSThread()
	options, err := parseOptions()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitUsage)
	}
	if os.Args[0] == insideName && (options.loopback || os.Getpid() == 1) {
		test(options)
		return
	}
	status, err := runInside(options)
	must(err)
	os.Exit(status)
}

func test(o options) {
	hosts, err := makeHosts(o)
	must(err)
	fmt.Printf("%d members, seed %d %s\n", o.members, o.seed, strings.Join(o.settings, " "))
	members := configureEnsemble(hosts, o.server, o.settings)
	startAll(members)
	clients := startWorkload(members, o.seed, o.skipSync)

	nemesis := nemesis{members: members, clients: clients, random: rand.New(rand.NewPCG(o.seed, 0)), canCut: !o.loopback}
	for range o.rounds {
		nemesis.round(o.faults)
	}
	nemesis.awaitHealth()
	clients.stop()
	divergence := clients.compare(members)
	endAll(members, syscall.SIGKILL)

	operations, missingOperations := clients.history.tally()
	events, missingEvents := tallyEvents(members, o.expected)
	fmt.Printf("%d faults, %s\n%s\n", len(nemesis.done), events, operations)
	must(errors.Join(clients.history.check(nemesis.done, "history.html"), divergence, missingOperations, missingEvents))
	fmt.Println("linearizable, and all members hold the same data")
}

func makeHosts(o options) ([]host, error) {
	if o.loopback {
		return loopbackHosts(o.members)
	}
	hosts, err := buildNetwork(o.members)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoNamespaces, err)
	}
	return hosts, nil
}

// fail ends the test at once, from any goroutine. The namespaces leave nothing to undo.
func fail(err error) {
	fmt.Fprintf(os.Stderr, "failed at %s: %v\n", seconds(now()), err)
	switch {
	case errors.Is(err, errNotLinearizable):
		os.Exit(exitNotLinearizable)
	case errors.Is(err, errNoNamespaces):
		os.Exit(exitNoNamespaces)
	default:
		os.Exit(exitFailed)
	}
}

func must(err error) {
	if err != nil {
		fail(err)
	}
}

// await fails the test unless the condition comes true in time, even if asking for it blocks.
func await(what string, condition func() bool) {
	deadline := time.AfterFunc(patience, func() { fail(fmt.Errorf("waited %v for %s", patience, what)) })
	defer deadline.Stop()
	for !condition() {
		time.Sleep(10 * time.Millisecond)
	}
}

func sleepUpTo(limit time.Duration, random *rand.Rand) {
	time.Sleep(time.Duration(random.Int64N(int64(limit))))
}
