package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type options struct {
	server, directory          string
	members, rounds            int
	seed                       uint64
	faults, settings, expected []string
	skipSync, loopback, keep   bool
}

func parseOptions() (o options, err error) {
	flag.StringVar(&o.server, "server", "", "the absolute `path` of zabra")
	flag.StringVar(&o.directory, "directory", os.TempDir(), "where to put the members' files")
	flag.IntVar(&o.members, "members", 3, "3, 5 or 7")
	flag.IntVar(&o.rounds, "rounds", 1, "how often each fault strikes")
	flag.Uint64Var(&o.seed, "seed", 1, "chooses faults and operations")
	flag.BoolVar(&o.skipSync, "skip-sync", false, "read without sync, which the check should catch")
	flag.BoolVar(&o.loopback, "loopback", false, "do without namespaces, and so without partitions")
	flag.BoolVar(&o.keep, "keep", false, "keep logs and data after a success too")
	flag.Func("set", "add a `key=value` to zoo.cfg; may be repeated", func(setting string) error {
		o.settings = append(o.settings, setting)
		return nil
	})
	flag.Func("faults", "inflict only the faults in this comma-separated `list`", splitInto(&o.faults))
	flag.Func("expect", "fail unless the events in this `list` occur, such as SNAP,rollovers", splitInto(&o.expected))
	flag.Parse()

	possible := slices.Sorted(maps.Keys(possibleFaults(o.loopback)))
	if o.faults == nil {
		o.faults = possible
	}
	for _, name := range o.faults {
		if !slices.Contains(possible, name) {
			return o, fmt.Errorf("cannot inflict %q; choose from %v", name, possible)
		}
	}
	for _, name := range o.expected {
		if !isEvent(name) {
			return o, fmt.Errorf("there is no event %q; choose from those that a run counts", name)
		}
	}
	if !filepath.IsAbs(o.server) || !slices.Contains([]int{3, 5, 7}, o.members) || o.rounds < 1 || flag.NArg() > 0 {
		return o, errors.New("give an absolute -server, 3, 5 or 7 -members, and at least one of -rounds; see -help")
	}
	return o, nil
}

func splitInto(list *[]string) func(string) error {
	return func(value string) error {
		*list = strings.Split(value, ",")
		return nil
	}
}
