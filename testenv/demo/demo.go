// Package demo shows a noisy neighbor, first without weir and then with it.
package demo

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/testenv/load"
	"github.com/weir/weir/testenv/model"
	"github.com/weir/weir/testenv/rig"
)

const (
	slots       = 8
	quietRate   = 10
	noisyCount  = 128
	noisyLimits = "{tokens: 10k/s, concurrency: 4}"
)

var (
	speed   = model.Config{Slots: slots, PerOutputToken: time.Millisecond}
	request = model.Request{Tokens: model.Tokens{Input: 450, Output: 50}, MaxTokens: 50}

	tenants = [...]struct {
		name string
		plan load.Plan
	}{
		{"quiet", load.Plan{Callers: 32, Rate: quietRate}},
		{"noisy", load.Plan{Callers: noisyCount}},
	}
)

// Config says how to run the demo.
type Config struct {
	Binary    string        // The path of weir.
	ModelArgs []string      // The arguments with which Binary calls ServeModel.
	Kernel    bool          // Whether to use namespaces and the kernel tier, which need root.
	Round     time.Duration // How long each of the two rounds lasts.
}

// round is what was measured with or without weir.
type round struct {
	results    [len(tenants)]load.Result
	kernel     rig.Metrics // Nil without the kernel tier.
	cpu        load.CPU
	cpuCounted string
}

// Run runs both rounds, and prints each as it ends. It leaves nothing behind, even if ctx ends first.
func Run(ctx context.Context, out io.Writer, config Config) error {
	s := &stage{Config: config}
	defer s.close()
	if err := s.open(); err != nil {
		return err
	}
	introduce(out, config)

	fmt.Fprintf(out, "\nWithout weir, for %v:\n", config.Round)
	before, err := s.withoutWeir(ctx)
	if err != nil {
		return err
	}
	before.print(out)

	fmt.Fprintf(out, "\nWith weir, for %v, and noisy limited to %s:\n", config.Round, noisyLimits)
	after, err := s.withWeir(ctx)
	if err != nil {
		return err
	}
	after.print(out)

	fmt.Fprintf(out, "\nThe quiet tenant's p99 went from %s to %s.\n", latency(before.results[0], 99), latency(after.results[0], 99))
	return nil
}

func introduce(out io.Writer, config Config) {
	fmt.Fprintf(out, "Two tenants share one address and a stand-in model server: %d slots, %v an answer.\n",
		slots, time.Duration(request.Output)*speed.PerOutputToken)
	fmt.Fprintf(out, "  quiet asks %d times a second.\n", quietRate)
	fmt.Fprintf(out, "  noisy asks without pause on %d connections, and ignores 429s.\n", noisyCount)
	if !config.Kernel {
		fmt.Fprintln(out, "Without root, this runs the gateway tier alone. Run it as root to see the kernel drop the flood.")
	}
}

func (r *round) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "TENANT\tSUCCESSES\t429s\tERRORS\tP50\tP99\tKERNEL DROPS\t")
	for i, tenant := range tenants {
		result, drops := r.results[i], "-"
		if r.kernel != nil {
			drops = fmt.Sprint(r.kernel.Dropped(tenant.name))
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\t%s\t%s\t\n",
			tenant.name, result.OK, result.Refused, result.Failed, latency(result, 50), latency(result, 99), drops)
	}
	table.Flush()
	fmt.Fprintf(out, "  Server CPU: %s (%s)\n", milliseconds(r.cpu.Total()), r.cpuCounted)
}

func latency(result load.Result, percentile float64) string {
	if result.OK == 0 {
		return "-"
	}
	return milliseconds(result.Percentile(percentile))
}

func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
}
