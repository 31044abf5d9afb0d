package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
)

// A host is where a member runs.
type host struct {
	id      int
	address string
	// The client, quorum and election ports.
	ports [3]int
	// namespace is the name of its network namespace, or empty if it shares the machine's loopback.
	namespace string
}

func (h host) clientAddress() string { return fmt.Sprintf("%s:%d", h.address, h.ports[0]) }

func (h host) serverLine() string {
	return fmt.Sprintf("server.%d=%s:%d:%d;%s\n", h.id, h.address, h.ports[1], h.ports[2], h.clientAddress())
}

func (h host) command(program string, arguments ...string) *exec.Cmd {
	if h.namespace == "" {
		return exec.Command(program, arguments...)
	}
	return exec.Command("nsenter", append([]string{"--net=/run/netns/" + h.namespace, program}, arguments...)...)
}

// loopbackHosts stand in where namespaces are forbidden. Random addresses keep concurrent runs apart.
func loopbackHosts(count int) ([]host, error) {
	ports, err := freePorts()
	subnet := fmt.Sprintf("127.%d.%d", 1+rand.IntN(254), rand.IntN(256))
	var hosts []host
	for id := 1; id <= count; id++ {
		hosts = append(hosts, host{id: id, address: fmt.Sprintf("%s.%d", subnet, id), ports: ports})
	}
	return hosts, err
}

// freePorts looks below the range that the kernel hands out, where a port stays free while its
// member is down.
func freePorts() (ports [3]int, err error) {
	found := 0
	for port := 20000 + rand.IntN(10000); port < 32768; port++ {
		if listener, err := net.Listen("tcp4", fmt.Sprint(":", port)); err == nil {
			listener.Close()
			ports[found] = port
			if found++; found == len(ports) {
				return ports, nil
			}
		}
	}
	return ports, errors.New("found no free ports")
}
