package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/go-zookeeper/zk"
)

func path(pair, node int) string { return fmt.Sprintf("/pair%d-%d", pair, node) }

// connect opens a session that moves among the given members, and is replaced if it expires.
func connect(members []*member, timeout time.Duration) *zk.Conn {
	var addresses []string
	for _, m := range members {
		addresses = append(addresses, m.clientAddress())
	}
	session, _, err := zk.Connect(addresses, timeout,
		zk.WithHostProvider(eagerHosts{zk.NewDNSHostProvider()}), zk.WithLogger(log.New(io.Discard, "", 0)))
	must(err)
	return session
}

// eagerHosts redials without the library's rest of a second, so that clients are there in a
// member's first moments. Requests made meanwhile wait for the connection.
type eagerHosts struct{ zk.HostProvider }

func (h eagerHosts) Next() (server string, rest bool) {
	time.Sleep(20 * time.Millisecond)
	server, _ = h.HostProvider.Next()
	return server, false
}

// A client makes one operation at a time and records it. Clients that share a session pipeline.
type client struct {
	id      int
	session *zk.Conn
	history *history
	// seen holds the versions that this client learned last, on which it bases its conditions.
	seen [pairs][2]int32
	// The call time and the epoch of its latest acknowledged write.
	wroteAt, epoch atomic.Int64
	writes         atomic.Int64
}

// read returns the node's Stat too, or nil if there was no answer. Such a read had no effect, so
// it is left out of the history.
func (c *client) read(pair, node int, sync bool) (register, *zk.Stat) {
	call, session := now(), c.session.SessionID()
	if sync {
		if _, err := c.session.Sync(path(pair, node)); c.lost(err) {
			return register{}, nil
		}
	}
	data, stat, err := c.session.Get(path(pair, node))
	// A sync promises nothing to the session that replaces an expired one.
	if c.lost(err) || c.session.SessionID() != session {
		return register{}, nil
	}
	result := register{string(data), stat.Version}
	c.seen[pair][node] = stat.Version
	c.record(pair, call, read{node}, result)
	return result, stat
}

func (c *client) write(pair int, changes write) {
	call := now()
	stats, err := c.send(pair, changes)
	switch {
	case errors.Is(err, zk.ErrBadVersion):
		c.record(pair, call, changes, refused{})
	case c.lost(err):
		c.record(pair, call, changes, unknown{})
	default:
		versions := make(applied, len(changes))
		for i, change := range changes {
			versions[i] = stats[i].Version
			c.seen[pair][change.node] = versions[i]
		}
		c.record(pair, call, changes, versions)
		c.epoch.Store(stats[0].Mzxid >> 32)
		c.wroteAt.Store(call)
		c.writes.Add(1)
	}
}

func (c *client) send(pair int, changes write) ([]*zk.Stat, error) {
	if len(changes) == 1 {
		only := changes[0]
		stat, err := c.session.Set(path(pair, only.node), []byte(only.value), only.ifVersion)
		return []*zk.Stat{stat}, err
	}
	var requests []any
	for _, change := range changes {
		requests = append(requests,
			&zk.SetDataRequest{Path: path(pair, change.node), Data: []byte(change.value), Version: change.ifVersion})
	}
	responses, err := c.session.Multi(requests...)
	var stats []*zk.Stat
	for _, response := range responses {
		stats = append(stats, response.Stat)
	}
	return stats, err
}

func (c *client) record(pair int, call int64, request, result any) {
	c.history.add(pair, porcupine.Operation{ClientId: c.id, Call: call, Return: now(), Input: request, Output: result})
}

// lost tells whether a fault took the answer. An error that no fault explains fails the test.
func (c *client) lost(err error) bool {
	if err == nil {
		return false
	}
	var broken net.Error
	if !errors.As(err, &broken) && err != zk.ErrConnectionClosed && err != zk.ErrSessionExpired && err != zk.ErrSessionMoved {
		fail(fmt.Errorf("client %d got from %s: %w", c.id, c.session.Server(), err))
	}
	return true
}
