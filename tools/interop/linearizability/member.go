package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Timeouts are short, so that a fault is soon noticed.
const commonSettings = `tickTime=500
initLimit=20
syncLimit=6
leaderTimeoutMs=500
admin.enableServer=false
`

const logName = "output.log"

// A member is one server: its files, and the process that serves them, if any.
type member struct {
	host
	program string
	process *process
}

type process struct {
	*os.Process
	// doomed is set before a signal that should end the process. Any other end fails the test.
	doomed atomic.Bool
	ended  chan syscall.WaitStatus
}

func (m *member) String() string { return fmt.Sprint("member", m.id) }

func configureEnsemble(hosts []host, program string, settings []string) (members []*member) {
	shared := commonSettings
	for _, h := range hosts {
		members = append(members, &member{host: h, program: program})
		shared += h.serverLine()
	}
	for _, m := range members {
		must(os.Mkdir(m.String(), 0o755))
		config := fmt.Sprintf("dataDir=%v\n%s%s\n", m, shared, strings.Join(settings, "\n"))
		must(os.WriteFile(m.file("zoo.cfg"), []byte(config), 0o644))
		must(os.WriteFile(m.file("myid"), fmt.Appendln(nil, m.id), 0o644))
	}
	return members
}

func (m *member) file(name string) string { return filepath.Join(m.String(), name) }

func (m *member) start() {
	log, err := os.OpenFile(m.file(logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(err)
	defer log.Close()
	fmt.Fprintln(log, "--- started at", seconds(now()))
	command := m.command(m.program, "serve", m.file("zoo.cfg"))
	command.Stdout, command.Stderr = log, log
	// On loopback there is no process namespace to take the members along.
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(command.Start())

	p := &process{Process: command.Process, ended: make(chan syscall.WaitStatus, 1)}
	m.process = p
	go func() {
		_ = command.Wait()
		if !p.doomed.Load() {
			fail(fmt.Errorf("%v ended by itself: %v", m, command.ProcessState))
		}
		p.ended <- command.ProcessState.Sys().(syscall.WaitStatus)
	}()
}

// wipe takes all but myid and zoo.cfg from a member that is down, as a new disk would.
func (m *member) wipe() {
	data := m.file("zabra")
	_, err := os.Stat(data)
	must(errors.Join(err, os.RemoveAll(data)))
}

func (m *member) signal(signal syscall.Signal) {
	if signal == syscall.SIGKILL || signal == syscall.SIGTERM {
		m.process.doomed.Store(true)
	}
	must(m.process.Signal(signal))
}

// awaitEnd waits for the process to end as the signal should end it.
func (m *member) awaitEnd(signal syscall.Signal) {
	select {
	case status := <-m.process.ended:
		killed := signal == syscall.SIGKILL && status.Signal() == signal
		clean := signal == syscall.SIGTERM && status.ExitStatus() == 0
		if !killed && !clean {
			fail(fmt.Errorf("%v was %v, but ended with wait status %#x", m, signal, status))
		}
		m.process = nil
	case <-time.After(patience):
		fail(fmt.Errorf("%v was %v, but still runs after %v", m, signal, patience))
	}
}

var modeLine = regexp.MustCompile(`(?m)^Mode: (\w+)`)

// mode is "leader" or "follower", or empty if the member is not serving or does not answer soon.
func (m *member) mode() string {
	const timeout = 200 * time.Millisecond
	connection, err := net.DialTimeout("tcp", m.clientAddress(), timeout)
	if err != nil {
		return ""
	}
	defer connection.Close()
	// Whichever of these fails, the answer is left without a mode.
	_ = connection.SetDeadline(time.Now().Add(timeout))
	_, _ = io.WriteString(connection, "srvr")
	answer, _ := io.ReadAll(connection)
	if mode := modeLine.FindSubmatch(answer); mode != nil {
		return string(mode[1])
	}
	return ""
}
