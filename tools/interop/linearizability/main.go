// Linearizability runs an ensemble of real processes under faults, and checks what its clients saw.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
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

type options struct {
	server, directory string
	members, rounds   int
	seed              uint64
	faults, settings  []string
	skipSync          bool
}

func main() {
	options, err := parseOptions()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitUsage)
	}
	if os.Args[0] == insideName && os.Getpid() == 1 {
		test(options)
		return
	}
	status, err := runInside(options.directory)
	must(err)
	os.Exit(status)
}

func parseOptions() (o options, err error) {
	known := slices.Sorted(maps.Keys(faults))
	flag.StringVar(&o.server, "server", "", "the absolute path of a `program` that takes: serve zoo.cfg")
	flag.StringVar(&o.directory, "directory", os.TempDir(), "where to put the members' files")
	flag.IntVar(&o.members, "members", 3, "3, 5 or 7")
	flag.IntVar(&o.rounds, "rounds", 1, "how often each fault strikes")
	flag.Uint64Var(&o.seed, "seed", 1, "chooses faults and operations")
	flag.BoolVar(&o.skipSync, "skip-sync", false, "read without sync, which the check should catch")
	flag.Func("set", "add a `key=value` to zoo.cfg; may be repeated", func(setting string) error {
		o.settings = append(o.settings, setting)
		return nil
	})
	chosen := flag.String("faults", strings.Join(known, ","), "the faults to inflict")
	flag.Parse()

	o.faults = strings.Split(*chosen, ",")
	for _, name := range o.faults {
		if faults[name] == nil {
			return o, fmt.Errorf("there is no fault %q; choose from %v", name, known)
		}
	}
	if !filepath.IsAbs(o.server) || !slices.Contains([]int{3, 5, 7}, o.members) || o.rounds < 1 || flag.NArg() > 0 {
		return o, errors.New("give an absolute -server, 3, 5 or 7 -members, and at least one of -rounds; see -help")
	}
	return o, nil
}

func test(o options) {
	fmt.Printf("%d members, seed %d %s\n", o.members, o.seed, strings.Join(o.settings, " "))
	if err := buildNetwork(o.members); err != nil {
		fail(fmt.Errorf("%w: %w", errNoNamespaces, err))
	}
	members := configureEnsemble(o.members, o.server, o.settings)
	startAll(members)
	clients := startWorkload(members, o.seed, o.skipSync)

	nemesis := nemesis{members: members, clients: clients, random: rand.New(rand.NewPCG(o.seed, 0))}
	for range o.rounds {
		nemesis.round(o.faults)
	}
	nemesis.awaitHealth()
	clients.stop()
	divergence := clients.compare(members)
	endAll(members, syscall.SIGKILL)

	summary, incomplete := clients.history.tally()
	fmt.Printf("%d faults, %d epochs, %s\n", len(nemesis.done), clients.epoch(), summary)
	must(errors.Join(divergence, incomplete, clients.history.check(nemesis.done, "history.html")))
	fmt.Println("linearizable, and all members hold the same data")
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
