package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/anishathalye/porcupine"
)

// The nemesis inflicts faults one after another, and sees the ensemble recover from each.
// Its seed fixes the order, the victims' ranks and the delays; the scheduler decides the rest.
type nemesis struct {
	members []*member
	clients *workload
	random  *rand.Rand
	done    []porcupine.Annotation
	// canCut is false on loopback.
	canCut bool

	// The roles and the epoch just before the current fault. Followers are in random order.
	leader    *member
	followers []*member
	epoch     int64
}

// round inflicts each of the faults once.
func (n *nemesis) round(names []string) {
	faults := possibleFaults(!n.canCut)
	for _, i := range n.random.Perm(len(names)) {
		n.awaitHealth()
		began := now()
		fmt.Printf("%10s  %-17s leader %d, epoch %-3d ", seconds(began), names[i], n.leader.id, n.epoch)
		fmt.Println(faults[names[i]](n))
		n.done = append(n.done, porcupine.Annotation{Tag: "faults", Start: began, End: now(), Description: names[i]})
	}
}

// awaitHealth waits until every writer, and so every member, has made progress, and learns the roles.
func (n *nemesis) awaitHealth() {
	healed := now()
	await("every writer to make progress", func() bool { return n.clients.writersSince(healed) == len(n.clients.writers) })
	sleepUpTo(500*time.Millisecond, n.random)
	await("one leader whom all others follow", func() bool {
		n.epoch = n.clients.epoch()
		modes := map[string][]*member{}
		for _, m := range n.members {
			mode := m.mode()
			modes[mode] = append(modes[mode], m)
		}
		if len(modes["leader"]) != 1 || len(modes["follower"]) != len(n.members)-1 {
			return false
		}
		n.leader, n.followers = modes["leader"][0], modes["follower"]
		return true
	})
	n.random.Shuffle(len(n.followers), func(i, j int) { n.followers[i], n.followers[j] = n.followers[j], n.followers[i] })
}

// endure keeps a fault of the victims in place until the others have shown that they work without
// them, and somewhat longer.
func (n *nemesis) endure(victims []*member) {
	began := now()
	if slices.Contains(victims, n.leader) {
		await("a write under a new leader", func() bool { return n.clients.epoch() > n.epoch })
	}
	await("a write during the fault", func() bool { return n.clients.writersSince(began) > 0 })
	time.Sleep(200 * time.Millisecond)
	sleepUpTo(time.Second, n.random)
}

func (n *nemesis) except(excluded []*member) []*member {
	return slices.DeleteFunc(slices.Clone(n.members), func(m *member) bool { return slices.Contains(excluded, m) })
}

// heal ends all partitions, and returns how many packets they dropped.
func (n *nemesis) heal() (dropped int) {
	for _, m := range n.members {
		packets, err := m.heal()
		must(err)
		dropped += packets
	}
	return dropped
}

// block drops what the senders send to the receivers.
func block(senders, receivers []*member) {
	var hosts []host
	for _, m := range senders {
		hosts = append(hosts, m.host)
	}
	for _, m := range receivers {
		must(m.ignore(hosts))
	}
}

func separate(left, right []*member) {
	block(left, right)
	block(right, left)
}

func signalAll(members []*member, signal syscall.Signal) {
	for _, m := range members {
		m.signal(signal)
	}
}

func endAll(members []*member, signal syscall.Signal) {
	signalAll(members, signal)
	for _, m := range members {
		m.awaitEnd(signal)
	}
}

func startAll(members []*member) {
	for _, m := range members {
		m.start()
	}
}
