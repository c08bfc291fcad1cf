// Package rig runs the real weir binary for the demo, the end-to-end tests and the benchmarks.
package rig

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"text/template"
	"time"

	"github.com/weir/weir/loader"
	"github.com/weir/weir/testenv/load"
	"github.com/weir/weir/testenv/netns"
)

const startTimeout = 30 * time.Second

// Key returns the API key that a policy's {{key "TENANT"}} stands for.
func Key(tenant string) string { return "key-of-" + tenant }

// Weir is one installation of weir, which may be started more than once.
type Weir struct {
	Binary         string
	Dir            string           // For its policy, state and log.
	Host           *netns.Namespace // Nil for this process's own.
	MetricsAddress string
	Pins           *loader.PrivatePins // Only a policy with a kernel tier needs them.

	// Process is the latest that Start started.
	Process *netns.Process
}

// PolicyFile is the path of the policy.
func (w *Weir) PolicyFile() string { return filepath.Join(w.Dir, "weir.yaml") }

func (w *Weir) logFile() string { return filepath.Join(w.Dir, "weir.log") }

// WritePolicy replaces the policy, adding `state` and `metrics`. It is a template in which
// {{key "TENANT"}} is the digest of Key(TENANT), and {{xdp}} is the `interfaces` and `pin` of a
// `kernel` mapping in braces.
func (w *Weir) WritePolicy(policy string) error {
	parsed, err := template.New("policy").Funcs(template.FuncMap{
		"key": func(tenant string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(Key(tenant)))) },
		"xdp": func() string { return fmt.Sprintf("interfaces: [%s], pin: %s/weir", netns.Interface, w.Pins.Path()) },
	}).Parse(policy)
	if err != nil {
		return err
	}
	var text strings.Builder
	if err := parsed.Execute(&text, nil); err != nil {
		return err
	}
	fmt.Fprintf(&text, "\nstate: %q\nmetrics: {listen: %q}\n", filepath.Join(w.Dir, "state"), w.MetricsAddress)

	// A running weir must never see half of the file.
	staged := w.PolicyFile() + ".new"
	if err := os.WriteFile(staged, []byte(text.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(staged, w.PolicyFile())
}

// Command returns a weir command that reads the policy.
func (w *Weir) Command(args ...string) *exec.Cmd {
	return exec.Command(w.Binary, append(args, "--config", w.PolicyFile())...)
}

// Start runs `weir run`, and waits until it is ready.
func (w *Weir) Start(ctx context.Context) error {
	log, err := os.OpenFile(w.logFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := w.Command("run")
	cmd.Stdout, cmd.Stderr = log, log
	if w.Process, err = w.Host.Start(cmd); err != nil {
		return err
	}
	err = AwaitReady(ctx, w.Process, func(ctx context.Context) error {
		_, err := w.get(ctx, "/readyz")
		return err
	})
	if err != nil {
		return fmt.Errorf("start weir: %w\n%s", err, w.Log())
	}
	return nil
}

// Stop sends SIGTERM, and waits for weir to end.
func (w *Weir) Stop() error {
	if err := w.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return w.Process.Wait()
}

// Log returns all that weir has printed.
func (w *Weir) Log() string {
	log, err := os.ReadFile(w.logFile())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (w *Weir) get(ctx context.Context, path string) ([]byte, error) {
	client := load.NewClient(load.Target{URL: "http://" + w.MetricsAddress + path, Dial: w.Host.DialContext})
	defer client.Close()
	response, err := client.Open(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

// AwaitReady calls probe until it succeeds. If the process is not ready in time, it is killed.
func AwaitReady(ctx context.Context, process *netns.Process, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-process.Exited():
			return errors.Join(errors.New("it ended before it was ready"), process.Wait())
		case <-ctx.Done():
			process.Kill()
			return fmt.Errorf("not ready: %w", err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
