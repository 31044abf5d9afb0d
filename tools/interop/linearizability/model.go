package main

import (
	"fmt"
	"strings"

	"github.com/anishathalye/porcupine"
)

// The tree holds independent pairs of nodes. A multi stays within one pair, so each pair's history
// can be checked alone.
const pairs = 8

// anyVersion is ZooKeeper's mark for an unconditional write.
const anyVersion = -1

// A register is a node's data and version. No value is written twice.
type register struct {
	value   string
	version int32
}

type pair [2]register

// A read is a sync followed by a getData. Its result is a register.
type read struct{ node int }

// A change is one setData.
type change struct {
	node      int
	value     string
	ifVersion int32
}

// A write is a lone setData, or a multi of several. Its result is one of the three types below.
type write []change

type (
	// applied holds the new version of each node changed.
	applied []int32
	// refused is BadVersion.
	refused struct{}
	// unknown is a write whose answer was lost: it took effect once, or not at all.
	unknown struct{}
)

// model is what a single server that never fails would do with one pair.
var model = (&porcupine.NondeterministicModel{
	Init:              func() []any { return []any{pair{}} },
	Step:              func(state, request, result any) []any { return step(state.(pair), request, result) },
	DescribeOperation: describe,
}).ToModel()

// step returns the states in which the operation can leave the pair: none if its result is wrong.
func step(before pair, request, result any) []any {
	if read, ok := request.(read); ok {
		return onlyIf(result == before[read.node], before)
	}
	changes := request.(write)
	after, accepted := changes.applyTo(before)
	switch result := result.(type) {
	case applied:
		for i, change := range changes {
			accepted = accepted && result[i] == after[change.node].version
		}
		return onlyIf(accepted, after)
	case refused:
		return onlyIf(!accepted, before)
	default:
		return append(onlyIf(accepted, after), before)
	}
}

func onlyIf(possible bool, state pair) []any {
	if !possible {
		return nil
	}
	return []any{state}
}

func (w write) applyTo(state pair) (after pair, accepted bool) {
	for _, change := range w {
		version := state[change.node].version
		if change.ifVersion != anyVersion && change.ifVersion != version {
			return pair{}, false
		}
		state[change.node] = register{change.value, version + 1}
	}
	return state, true
}

func describe(request, result any) string { return fmt.Sprintf("%v: %v", request, result) }

func (r read) String() string     { return fmt.Sprintf("read %d", r.node) }
func (r register) String() string { return fmt.Sprintf("%q at version %d", r.value, r.version) }
func (a applied) String() string  { return fmt.Sprint("version ", []int32(a)) }
func (refused) String() string    { return "bad version" }
func (unknown) String() string    { return "no answer" }

func (w write) String() string {
	parts := make([]string, len(w))
	for i, change := range w {
		parts[i] = fmt.Sprintf("set %d to %q", change.node, change.value)
		if change.ifVersion != anyVersion {
			parts[i] += fmt.Sprintf(" if at version %d", change.ifVersion)
		}
	}
	return strings.Join(parts, " and ")
}
