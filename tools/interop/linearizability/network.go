package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// A host is a member's network namespace, numbered from 1. Hosts are joined by a bridge in the
// namespace of the clients, which no partition ever cuts off.
type host int

func (h host) address() string { return fmt.Sprintf("10.0.0.%d", h) }

func (h host) command(arguments ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{fmt.Sprintf("--net=/run/netns/host%d", h)}, arguments...)...)
}

func buildNetwork(hosts int) error {
	// `ip netns` keeps its names in /run.
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting a private /run: %w", err)
	}
	const bridge = `link add switch up type bridge
		address add 10.0.0.254/24 dev switch`
	if _, err := feed(exec.Command("ip", "-batch", "-"), bridge); err != nil {
		return err
	}
	for h := range host(hosts) {
		if err := (h + 1).create(); err != nil {
			return err
		}
	}
	return nil
}

func (h host) create() error {
	outside := fmt.Sprintf(`netns add host%[1]d
		link add port%[1]d up master switch type veth peer name eth0 netns host%[1]d`, h)
	inside := fmt.Sprintf(`link set lo up
		link set eth0 up
		address add %s/24 dev eth0`, h.address())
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
		fmt.Fprintf(&rules, "add rule ip faults input ip saddr %s counter drop\n", sender.address())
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
