package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	// Long enough for a client to be held through an election.
	loyalTimeout = 10 * time.Second
	// Short enough for a client to leave a member that is cut off, and sometimes to expire.
	roamingTimeout = 1500 * time.Millisecond

	// The longest rests between the operations of a client.
	shortRest = 10 * time.Millisecond
	longRest  = time.Second
)

// A workload is all the clients of a run.
type workload struct {
	history  history
	seed     uint64
	skipSync bool

	clients  int
	writers  []*client
	running  atomic.Int32
	stopping atomic.Bool
}

func startWorkload(members []*member, seed uint64, skipSync bool) *workload {
	w := &workload{seed: seed, skipSync: skipSync}
	createNodes(members)
	for _, m := range members {
		w.startWriters(connect([]*member{m}, loyalTimeout))
		w.startWriters(connect(members, roamingTimeout))
		w.startReaders(connect([]*member{m}, loyalTimeout))
	}
	return w
}

func createNodes(members []*member) {
	session := connect(members, loyalTimeout)
	defer session.Close()
	for i := range 2 * pairs {
		await("the nodes to be created", func() bool {
			_, err := session.Create(path(i/2, i%2), nil, 0, zk.WorldACL(zk.PermAll))
			return err == nil || errors.Is(err, zk.ErrNodeExists)
		})
	}
}

func (w *workload) startWriters(session *zk.Conn) {
	for range 2 {
		w.writers = append(w.writers, w.start(session, shortRest, w.readOrWrite))
	}
}

// Readers have a session of their own, where they never queue behind a write that is stuck. The
// slow ones make sure that a member still gets new reads late in a fault, when it is out of date.
func (w *workload) startReaders(session *zk.Conn) {
	w.start(session, shortRest, w.read)
	for range 6 {
		w.start(session, longRest, w.read)
	}
}

func (w *workload) newClient(session *zk.Conn) *client {
	w.clients++
	return &client{id: w.clients - 1, session: session, history: &w.history}
}

func (w *workload) start(session *zk.Conn, rest time.Duration, act func(*client, *rand.Rand)) *client {
	c := w.newClient(session)
	random := rand.New(rand.NewPCG(w.seed, uint64(c.id)+1))
	w.running.Add(1)
	go func() {
		defer w.running.Add(-1)
		for !w.stopping.Load() {
			act(c, random)
			sleepUpTo(rest, random)
		}
	}()
	return c
}

func (w *workload) read(c *client, random *rand.Rand) {
	c.read(random.IntN(pairs), random.IntN(2), !w.skipSync)
}

func (w *workload) readOrWrite(c *client, random *rand.Rand) {
	pair, node := random.IntN(pairs), random.IntN(2)
	value := fmt.Sprintf("%d@%d", c.id, now()/1000)
	set := func(node int) change { return change{node, value, anyVersion} }
	// Only a fresh version has a chance against the other writers.
	swap := func(node int) change {
		c.read(pair, node, !w.skipSync)
		return change{node, value, c.seen[pair][node]}
	}
	switch random.IntN(4) {
	case 0:
		c.write(pair, write{set(node)})
	case 1:
		c.write(pair, write{swap(node)})
	case 2:
		c.write(pair, write{set(node), set(1 - node)})
	case 3:
		// The condition comes last, so that a refusal has something to undo.
		c.write(pair, write{set(node), swap(1 - node)})
	}
}

// writersSince counts the writers that have had a write acknowledged which they began after the instant.
func (w *workload) writersSince(instant int64) (count int) {
	for _, c := range w.writers {
		if c.wroteAt.Load() > instant {
			count++
		}
	}
	return count
}

// writes counts those acknowledged so far.
func (w *workload) writes() (count int64) {
	for _, c := range w.writers {
		count += c.writes.Load()
	}
	return count
}

// epoch is the latest in which a write was acknowledged.
func (w *workload) epoch() (latest int64) {
	for _, c := range w.writers {
		latest = max(latest, c.epoch.Load())
	}
	return latest
}

func (w *workload) stop() {
	w.stopping.Store(true)
	await("the last requests to be answered", func() bool { return w.running.Load() == 0 })
}

// compare reads every node from every member, and demands the same data and Stat of all.
// These reads join the history, so a write that all members lost is caught too.
func (w *workload) compare(members []*member) error {
	type content struct {
		Data string
		zk.Stat
	}
	var first [2 * pairs]content
	var differences []error
	for _, m := range members {
		c := w.newClient(connect([]*member{m}, loyalTimeout))
		for i := range first {
			var found content
			await(fmt.Sprint("a last read from ", m), func() bool {
				register, stat := c.read(i/2, i%2, true)
				if stat != nil {
					found = content{register.value, *stat}
				}
				return stat != nil
			})
			if m == members[0] {
				first[i] = found
			} else if found != first[i] {
				differences = append(differences,
					fmt.Errorf("%s is %+v on %v, but %+v on %v", path(i/2, i%2), first[i], members[0], found, m))
			}
		}
	}
	return errors.Join(differences...)
}
