package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// insideName is the name under which this program runs itself again, inside the sandbox.
const insideName = "linearizability (inside)"

var errNoNamespaces = errors.New("cannot make network namespaces " +
	"(this needs root or unprivileged user namespaces, with veth, bridges and nftables)")

// runInside repeats the command line in new network, mount and process namespaces, with a new
// working directory, and returns its exit status.
//
// The copy is the first process of its namespace. However it ends, the kernel kills the members
// and discards the links and firewall rules, so only the directory is left to remove.
// On loopback it gets the directory alone.
func runInside(o options) (int, error) {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	directory, err := os.MkdirTemp(o.directory, "run-")
	if err != nil {
		return 0, err
	}

	inside := exec.CommandContext(interrupted, "/proc/self/exe", os.Args[1:]...)
	inside.Args[0] = insideName
	inside.Dir, inside.Stdout, inside.Stderr = directory, os.Stdout, os.Stderr
	// Ctrl-C is for this process alone: it would look like members that fail.
	inside.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	if !o.loopback {
		askForNamespaces(inside.SysProcAttr)
	}
	if err := inside.Start(); err != nil {
		return 0, errors.Join(fmt.Errorf("%w: %w", errNoNamespaces, err), os.Remove(directory))
	}
	failure := inside.Wait()

	status := inside.ProcessState.ExitCode()
	switch {
	case interrupted.Err() != nil:
		return 0, errors.Join(errors.New("interrupted"), os.RemoveAll(directory))
	case failure == nil && !o.keep, status == exitNoNamespaces:
		return status, os.RemoveAll(directory)
	default:
		fmt.Fprintln(os.Stderr, "logs and data are kept in", directory)
		return status, nil
	}
}

func askForNamespaces(attributes *syscall.SysProcAttr) {
	attributes.Cloneflags = syscall.CLONE_NEWNET | syscall.CLONE_NEWPID
	// Asked for in this way, Go also keeps new mounts from spreading to the host.
	attributes.Unshareflags = syscall.CLONE_NEWNS
	if os.Geteuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
}
