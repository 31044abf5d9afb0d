package main

import (
	"errors"
	"fmt"
	"maps"
	"syscall"
	"time"
)

// A fault harms the ensemble, fails the test unless the harm was real, undoes it, and says what it did.
type fault func(*nemesis) string

var processFaults = map[string]fault{
	"kill-leader":      restart(leaderSide, syscall.SIGKILL),
	"kill-followers":   restart(someFollowers, syscall.SIGKILL),
	"kill-all":         killAll,
	"terminate-leader": restart(leaderAlone, syscall.SIGTERM),
	"pause-leader":     pause(leaderAlone),
	"pause-followers":  pause(someFollowers),
	"leave-behind":     leaveBehind,
	"wipe-follower":    wipeFollower,
	"storm":            storm,
}

var partitions = map[string]fault{
	"isolate-leader":    partition(leaderSide, separate),
	"isolate-followers": partition(someFollowers, separate),
	"mute-leader":       partition(leaderAlone, block),
	"deafen-leader":     partition(leaderAlone, func(victims, others []*member) { block(others, victims) }),
	"bridge":            bridge,
}

func possibleFaults(loopback bool) map[string]fault {
	faults := maps.Clone(processFaults)
	if !loopback {
		maps.Copy(faults, partitions)
	}
	return faults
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

// leaveBehind keeps followers down for many writes, and then restarts the others too, so that no
// memory holds those writes. If a small snapCount has had them purged, only a snapshot will do.
func leaveBehind(n *nemesis) string {
	const writes = 1000
	victims := someFollowers(n)
	endAll(victims, syscall.SIGKILL)
	goal := n.clients.writes() + writes
	await("the others to move on", func() bool { return n.clients.writes() >= goal })
	endAll(n.except(victims), syscall.SIGKILL)
	startAll(n.members)
	return fmt.Sprint(victims, " missed ", writes, " writes")
}

func wipeFollower(n *nemesis) string {
	victims := n.followers[:1]
	endAll(victims, syscall.SIGKILL)
	victims[0].wipe()
	startAll(victims)
	return fmt.Sprint(victims, " wiped")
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
	kinds := 2
	if n.canCut {
		kinds = 4
		defer n.heal()
	}
	for range blows {
		victim := []*member{n.members[n.random.IntN(len(n.members))]}
		switch n.random.IntN(kinds) {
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
	return fmt.Sprint(blows, " blows")
}
