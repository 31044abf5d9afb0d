package main

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// A fault harms the ensemble, fails the test unless the harm was real, undoes it, and says what it did.
type fault func(*nemesis) string

var faults = map[string]fault{
	"kill-leader":       restart(leaderSide, syscall.SIGKILL),
	"kill-followers":    restart(someFollowers, syscall.SIGKILL),
	"kill-all":          killAll,
	"terminate-leader":  restart(leaderAlone, syscall.SIGTERM),
	"pause-leader":      pause(leaderAlone),
	"pause-followers":   pause(someFollowers),
	"isolate-leader":    partition(leaderSide, separate),
	"isolate-followers": partition(someFollowers, separate),
	"mute-leader":       partition(leaderAlone, block),
	"deafen-leader":     partition(leaderAlone, func(victims, others []*member) { block(others, victims) }),
	"bridge":            bridge,
	"storm":             storm,
}

// A choice picks victims, leaving a majority.
type choice func(*nemesis) []*member

func leaderAlone(n *nemesis) []*member   { return []*member{n.leader} }
func leaderSide(n *nemesis) []*member    { return append(leaderAlone(n), someFollowers(n)[1:]...) }
func someFollowers(n *nemesis) []*member { return n.followers[:len(n.followers)/2] }

func restart(choose choice, signal syscall.Signal) fault {
	return func(n *nemesis) string {
		victims := choose(n)
		endAll(victims, signal)
		n.endure(victims)
		startAll(victims)
		return fmt.Sprint(victims, " ", signal)
	}
}

func killAll(n *nemesis) string {
	endAll(n.members, syscall.SIGKILL)
	startAll(n.members)
	return fmt.Sprint(n.members, " killed")
}

func pause(choose choice) fault {
	return func(n *nemesis) string {
		victims := choose(n)
		signalAll(victims, syscall.SIGSTOP)
		n.endure(victims)
		for _, m := range victims {
			if m.mode() != "" {
				fail(fmt.Errorf("%v answers although it is stopped", m))
			}
		}
		signalAll(victims, syscall.SIGCONT)
		return fmt.Sprint(victims, " stopped")
	}
}

func partition(choose choice, cut func(victims, others []*member)) fault {
	return func(n *nemesis) string {
		victims := choose(n)
		cut(victims, n.except(victims))
		n.endure(victims)
		dropped := n.heal()
		if dropped == 0 {
			fail(errors.New("the partition dropped no packet"))
		}
		return fmt.Sprint(victims, " cut off, ", dropped, " packets dropped")
	}
}

// bridge parts the ensemble in two halves, and leaves one follower that reaches both. Either half
// has a majority with it.
func bridge(n *nemesis) string {
	middle := n.followers[len(n.followers)-1]
	return partition(someFollowers, func(victims, _ []*member) {
		separate(victims, n.except(append([]*member{middle}, victims...)))
	})(n)
}

// storm strikes again and again without waiting for recovery, so that faults overlap, take the
// majority, and hit elections and synchronisations midway.
func storm(n *nemesis) string {
	const blows = 12
	for range blows {
		victim := []*member{n.members[n.random.IntN(len(n.members))]}
		switch n.random.IntN(4) {
		case 0:
			endAll(victim, syscall.SIGKILL)
			startAll(victim)
		case 1:
			signalAll(victim, syscall.SIGSTOP)
			sleepUpTo(700*time.Millisecond, n.random)
			signalAll(victim, syscall.SIGCONT)
		case 2:
			separate(victim, n.except(victim))
		case 3:
			n.heal()
		}
		sleepUpTo(300*time.Millisecond, n.random)
	}
	n.heal()
	return fmt.Sprint(blows, " kills, pauses, cuts and heals")
}
