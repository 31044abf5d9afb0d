package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// buildNetwork gives each host a network namespace. They are joined by a bridge in the namespace
// of the clients, which no partition ever cuts off.
func buildNetwork(count int) (hosts []host, err error) {
	// `ip netns` keeps its names in /run.
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""); err != nil {
		return nil, fmt.Errorf("mounting a private /run: %w", err)
	}
	const bridge = `link add switch up type bridge
		address add 10.0.0.254/24 dev switch`
	if _, err := feed(exec.Command("ip", "-batch", "-"), bridge); err != nil {
		return nil, err
	}
	for id := 1; id <= count; id++ {
		h := host{id, fmt.Sprint("10.0.0.", id), [3]int{2181, 2888, 3888}, fmt.Sprint("host", id)}
		if err := h.create(); err != nil {
			return nil, err
		}
		hosts = append(hosts, h)
	}
	return hosts, nil
}

func (h host) create() error {
	outside := fmt.Sprintf(`netns add %[1]s
		link add to-%[1]s up master switch type veth peer name eth0 netns %[1]s`, h.namespace)
	inside := fmt.Sprintf(`link set lo up
		link set eth0 up
		address add %s/24 dev eth0`, h.address)
	const firewall = `add table ip faults
		add chain ip faults input { type filter hook input priority 0; }`

	if _, err := feed(exec.Command("ip", "-batch", "-"), outside); err != nil {
		return err
	}
	if _, err := feed(h.command("ip", "-batch", "-"), inside); err != nil {
		return err
	}
	_, err := h.nft(firewall)
	return err
}

// ignore makes the host drop every packet from the senders.
func (h host) ignore(senders []host) error {
	var rules strings.Builder
	for _, sender := range senders {
		fmt.Fprintf(&rules, "add rule ip faults input ip saddr %s counter drop\n", sender.address)
	}
	_, err := h.nft(rules.String())
	return err
}

var packetCounter = regexp.MustCompile(`counter packets (\d+)`)

// heal removes the host's rules, and returns how many packets they dropped.
func (h host) heal() (dropped int, err error) {
	rules, err := h.nft("list chain ip faults input")
	if err != nil {
		return 0, err
	}
	for _, counter := range packetCounter.FindAllStringSubmatch(rules, -1) {
		packets, _ := strconv.Atoi(counter[1])
		dropped += packets
	}
	_, err = h.nft("flush chain ip faults input")
	return dropped, err
}

func (h host) nft(script string) (string, error) { return feed(h.command("nft", "-f", "-"), script) }

func feed(command *exec.Cmd, script string) (string, error) {
	command.Stdin = strings.NewReader(script + "\n")
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%v: %w: %s", command, err, output)
	}
	return string(output), nil
}
