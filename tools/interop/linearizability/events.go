package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// An event is something that clients cannot see, with the words in which a member logs it.
type event struct{ name, words string }

var events = []event{
	{"elections", "leading in epoch"},
	{"rollovers", "the zxid counter is spent"},
	{"snapshots", "wrote snapshot"},
	{"DIFF", "gets the transactions after"},
	{"TRUNC", "dropping the transactions after"},
	{"SNAP", "installed the leader's snapshot"},
}

func isEvent(name string) bool {
	return slices.ContainsFunc(events, func(e event) bool { return e.name == name })
}

// tallyEvents counts the events in the members' logs, and fails if an expected one never occurred.
func tallyEvents(members []*member, expected []string) (summary string, missing error) {
	var logs []byte
	for _, m := range members {
		log, err := os.ReadFile(m.file(logName))
		must(err)
		logs = append(logs, log...)
	}
	var counts []string
	for _, e := range events {
		count := bytes.Count(logs, []byte(e.words))
		counts = append(counts, fmt.Sprint(count, " ", e.name))
		if count == 0 && slices.Contains(expected, e.name) {
			missing = errors.Join(missing, fmt.Errorf("expected %s, but no member logged %q", e.name, e.words))
		}
	}
	return strings.Join(counts, ", "), missing
}
