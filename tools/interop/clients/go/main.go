// The session that tests/test_clients.py describes. Arguments: the hosts and an empty node.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func read(conn *zk.Conn, path string) <-chan zk.Event {
	data, stat, changed, err := conn.GetW(path)
	check(err)
	fmt.Printf("read %s at version %d\n", data, stat.Version)
	return changed
}

func printEvent(watch <-chan zk.Event) {
	event := <-watch
	fmt.Printf("event %d %s\n", event.Type, event.Path)
}

func main() {
	conn, _, err := zk.Connect(strings.Split(os.Args[1], ","), time.Minute)
	check(err)
	defer conn.Close()
	root, open := os.Args[2], zk.WorldACL(zk.PermAll)
	config, later := root+"/config", root+"/later"

	_, err = conn.Create(config, []byte("one"), zk.FlagPersistent, open)
	check(err)
	changed := read(conn, config)
	_, _, joined, err := conn.ChildrenW(root)
	check(err)

	results, err := conn.Multi(
		&zk.CheckVersionRequest{Path: config, Version: 0},
		&zk.SetDataRequest{Path: config, Data: []byte("two"), Version: 0},
		&zk.CreateRequest{Path: root + "/member", Acl: open, Flags: zk.FlagEphemeralSequential},
	)
	check(err)
	member := results[2].String
	fmt.Println("multi made", member)
	printEvent(changed)
	printEvent(joined)
	_, err = conn.Multi(
		&zk.DeleteRequest{Path: member, Version: -1},
		&zk.CheckVersionRequest{Path: config, Version: 0},
	)
	if errors.Is(err, zk.ErrBadVersion) {
		fmt.Println("multi met a bad version")
	}

	changed = read(conn, config)
	_, _, created, err := conn.ExistsW(later)
	check(err)
	fmt.Println("waiting")
	printEvent(changed)
	read(conn, config)
	_, err = conn.Create(later, nil, zk.FlagPersistent, open)
	check(err)
	printEvent(created)
	_, stat, err := conn.Exists(member)
	check(err)
	if stat.EphemeralOwner == conn.SessionID() {
		fmt.Println("still owns", member)
	}
}
