package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

const checkTimeout = time.Minute

var errNotLinearizable = errors.New("the history is not linearizable")

var started = time.Now()

// now is the one clock of all clients and faults, in nanoseconds.
func now() int64 { return int64(time.Since(started)) }

func seconds(instant int64) string { return fmt.Sprintf("%.3f s", time.Duration(instant).Seconds()) }

// A history collects operations from concurrent clients, each of which makes one at a time.
type history struct {
	mutex  sync.Mutex
	byPair [pairs][]*porcupine.Operation
	// unsettled holds each client's unanswered writes that may still take effect.
	unsettled map[int][]*porcupine.Operation
}

// add records an operation that has ended.
//
// A write without an answer may take effect long after its client gave up, but not after a later
// write of that client: a session's requests keep their order, even across servers.
func (h *history) add(pair int, operation porcupine.Operation) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.unsettled == nil {
		h.unsettled = map[int][]*porcupine.Operation{}
	}
	client := operation.ClientId
	switch operation.Output.(type) {
	case unknown:
		operation.Return = math.MaxInt64
		h.unsettled[client] = append(h.unsettled[client], &operation)
	case applied:
		for _, earlier := range h.unsettled[client] {
			earlier.Return = operation.Return
		}
		delete(h.unsettled, client)
	}
	h.byPair[pair] = append(h.byPair[pair], &operation)
}

// tally counts the operations by outcome, and fails if the workload never produced one of them.
func (h *history) tally() (string, error) {
	var reads, sets, swaps, multis, refusals, unknowns int
	all := slices.Concat(h.byPair[:]...)
	for _, operation := range all {
		changes, _ := operation.Input.(write)
		switch {
		case changes == nil:
			reads++
		case operation.Output == unknown{}:
			unknowns++
		case operation.Output == refused{}:
			refusals++
		case len(changes) > 1:
			multis++
		case changes[0].ifVersion != anyVersion:
			swaps++
		default:
			sets++
		}
	}
	summary := fmt.Sprintf(
		"%d operations: %d reads, %d sets, %d compare-and-sets, %d multis, %d refused, %d unanswered",
		len(all), reads, sets, swaps, multis, refusals, unknowns)
	if min(reads, sets, swaps, multis, refusals) == 0 {
		return summary, errors.New("a kind of operation never occurred")
	}
	return summary, nil
}

// check asks Porcupine for a verdict, and draws an illegal history, with the faults, as a web page.
func (h *history) check(faults []porcupine.Annotation, page string) error {
	var undecided error
	for pair, recorded := range h.byPair {
		operations := make([]porcupine.Operation, len(recorded))
		for i, operation := range recorded {
			operations[i] = *operation
			operations[i].Metadata = i
		}
		switch verdict, search := porcupine.CheckOperationsVerbose(model, operations, checkTimeout); verdict {
		case porcupine.Unknown:
			undecided = fmt.Errorf("no verdict on pair %d within %v", pair, checkTimeout)
		case porcupine.Illegal:
			stuck := firstUnplaced(operations, search)
			violation := fmt.Errorf("%w: in pair %d, no order explains client %d's `%s` (%s to %s); see %s",
				errNotLinearizable, pair, stuck.ClientId, describe(stuck.Input, stuck.Output),
				seconds(stuck.Call), seconds(stuck.Return), page)
			search.AddAnnotations(faults)
			return errors.Join(violation, porcupine.VisualizePath(model, search, page))
		}
	}
	return undecided
}

// firstUnplaced is the operation at which the longest legal order got stuck.
func firstUnplaced(operations []porcupine.Operation, search porcupine.LinearizationInfo) porcupine.Operation {
	var longest []porcupine.Operation
	for _, order := range search.PartialLinearizationsOperations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	placed := map[any]bool{}
	for _, operation := range longest {
		placed[operation.Metadata] = true
	}
	rest := slices.DeleteFunc(slices.Clone(operations), func(o porcupine.Operation) bool { return placed[o.Metadata] })
	return slices.MinFunc(rest, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) })
}
