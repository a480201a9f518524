//go:build unix

package chaos

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

// process is an `outfuse` command that can be ended and run again. All its runs write one log.
type process struct {
	t             *testing.T
	name, command string
	env           []string
	log           *os.File

	// These belong to the latest run.
	cmd    *exec.Cmd
	exited chan struct{}
}

// newProcess returns one that is not running yet. Its name is for failures.
func newProcess(t *testing.T, name, command string, env []string) *process {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OUTFUSE_") || strings.HasPrefix(v, "OTEL_") })
	p := &process{t: t, name: name, command: command, env: slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0 halt_on_error=1"}, env)}
	var err error
	p.log, err = os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	t.Cleanup(func() {
		if p.cmd != nil {
			_ = p.cmd.Process.Kill() // it may have stopped
			<-p.exited
		}
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", name, p.lastWords())
		}
		check(t, p.log.Close())
	})
	return p
}

func (p *process) run(args ...string) {
	cmd := exec.Command(p.command, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = p.env, p.log, p.log
	check(p.t, cmd.Start())
	release, err := servers.Tether(cmd.Process)
	if err != nil {
		p.t.Error(err)
		release = func() {}
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState has the verdict
		release()
	}()
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// signal fails the test if the process has ended by itself.
func (p *process) signal(s syscall.Signal) {
	if p.cmd.Process.Signal(s) != nil {
		<-p.exited
		p.t.Fatalf("%s ended by itself, with %v", p.name, p.cmd.ProcessState)
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func (p *process) stop() {
	p.signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		if !p.cmd.ProcessState.Success() {
			p.t.Errorf("%s stopped with %v", p.name, p.cmd.ProcessState)
		}
	case <-time.After(patience):
		p.t.Errorf("%s won't stop", p.name)
	}
}

func (p *process) logged() []byte {
	text, _ := os.ReadFile(p.log.Name()) // without it there is only less to show
	return text
}

func (p *process) lastWords() []byte {
	text := p.logged()
	for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "fatal error: "} {
		if at := bytes.Index(text, []byte(sign)); at >= 0 {
			return text[at:min(at+8000, len(text))]
		}
	}
	return text[max(0, len(text)-4000):]
}
