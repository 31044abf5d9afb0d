package main

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"
)

type operations = []porcupine.Operation

func op(client int, from, to int64, request, result any) porcupine.Operation {
	return porcupine.Operation{ClientId: client, Call: from, Return: to, Input: request, Output: result}
}

func set(node int, value string) write { return write{{node, value, anyVersion}} }

func verdict(t *testing.T, story operations) error {
	var h history
	for _, operation := range story {
		h.add(pairs-1, operation)
	}
	return h.check(nil, filepath.Join(t.TempDir(), "history.html"))
}

var (
	untouched = register{}
	firstA    = register{"a", 1}
	both      = write{{0, "a", 0}, {1, "a", anyVersion}}
)

func TestLegalHistoriesPass(t *testing.T) {
	for name, story := range map[string]operations{
		"reads during a write see either state": {
			op(0, 0, 9, set(0, "a"), applied{1}),
			op(1, 1, 2, read{0}, untouched),
			op(1, 3, 4, read{0}, firstA),
		},
		"one of two compare-and-sets wins": {
			op(0, 0, 9, write{{0, "b", 0}}, refused{}),
			op(1, 1, 8, write{{0, "a", 0}}, applied{1}),
		},
		"a refused multi changes nothing": {
			op(0, 0, 1, write{{0, "a", 0}, {1, "a", 7}}, refused{}),
			op(1, 2, 3, read{0}, untouched),
		},
		"an unanswered write never happens": {
			op(0, 0, 1, set(0, "a"), unknown{}),
			op(0, 2, 3, set(0, "b"), applied{1}),
		},
		"an unanswered write happens long after": {
			op(0, 0, 1, set(0, "a"), unknown{}),
			op(1, 2, 3, set(0, "b"), applied{1}),
			op(1, 4, 5, read{0}, register{"a", 2}),
		},
	} {
		if err := verdict(t, story); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// In each story the last operation is the one that gives the server away.
func TestViolationsAreCaughtAndNamed(t *testing.T) {
	for name, story := range map[string]operations{
		"a stale read": {
			op(0, 0, 1, set(0, "a"), applied{1}),
			op(1, 2, 3, read{0}, untouched),
		},
		"a value from nowhere": {
			op(0, 0, 1, read{0}, firstA),
		},
		"a lost write": {
			op(0, 0, 1, set(0, "a"), applied{1}),
			op(1, 2, 3, set(0, "b"), applied{1}),
		},
		"both compare-and-sets win": {
			op(0, 0, 8, write{{0, "a", 0}}, applied{1}),
			op(1, 1, 9, write{{0, "b", 0}}, applied{2}),
		},
		"a refusal without cause": {
			op(0, 0, 1, write{{0, "a", 0}}, refused{}),
		},
		"half a multi": {
			op(0, 0, 9, both, unknown{}),
			op(1, 1, 2, read{0}, firstA),
			op(1, 3, 4, read{1}, untouched),
		},
		"an unanswered write is seen and then undone": {
			op(0, 0, 1, set(0, "a"), unknown{}),
			op(1, 2, 3, read{0}, firstA),
			op(1, 4, 5, read{0}, untouched),
		},
		"an unanswered write happens twice": {
			op(0, 0, 1, set(0, "a"), unknown{}),
			op(1, 2, 3, read{0}, register{"a", 2}),
		},
		"an unanswered write ignores its condition": {
			op(0, 0, 1, write{{0, "a", 7}}, unknown{}),
			op(1, 2, 3, read{0}, firstA),
		},
		"an unanswered write happens after its client's next": {
			op(0, 0, 1, set(0, "a"), unknown{}),
			op(0, 2, 3, set(1, "b"), applied{1}),
			op(1, 4, 5, read{0}, untouched),
			op(1, 6, 7, read{0}, firstA),
		},
	} {
		culprit := story[len(story)-1]
		err := verdict(t, story)
		if !errors.Is(err, errNotLinearizable) || !strings.Contains(err.Error(), describe(culprit.Input, culprit.Output)) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAHistoryWithoutWritesProvesNothing(t *testing.T) {
	var h history
	h.add(0, op(0, 0, 1, read{0}, untouched))
	if summary, err := h.tally(); err == nil {
		t.Errorf("accepted %s", summary)
	}
}
