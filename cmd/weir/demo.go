package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/testenv/demo"
)

const shortestRound, longestRound = time.Second, time.Minute

func demoCommand(e *env) *cobra.Command {
	config := demo.Config{ModelArgs: []string{"demo", "model"}, Kernel: os.Geteuid() == 0}
	command := &cobra.Command{
		Use:   "demo",
		Short: "Show a noisy neighbor, without weir and with it",
		Long: `Show a noisy neighbor, without weir and with it.

As root it runs in network namespaces that it makes and removes. Otherwise it runs the gateway tier
alone, on loopback. It reads no policy.`,
		Args: func(command *cobra.Command, args []string) error {
			if config.Round < shortestRound || config.Round > longestRound {
				return fmt.Errorf("--round is %v; give a time from %v to %v", config.Round, shortestRound, longestRound)
			}
			return cobra.NoArgs(command, args)
		},
		RunE: func(command *cobra.Command, _ []string) error { return e.demo(command.Context(), config) },
	}
	command.Flags().DurationVar(&config.Round, "round", 8*time.Second, "the `TIME` that each of the two rounds lasts")
	command.AddCommand(&cobra.Command{
		Use:    "model",
		Hidden: true,
		RunE:   func(*cobra.Command, []string) error { return demo.ServeModel() },
	})
	return command
}

func (e *env) demo(ctx context.Context, config demo.Config) (err error) {
	if config.Binary, err = os.Executable(); err != nil {
		return err
	}
	ctx, stop := e.untilStopped(ctx)
	defer stop()
	if err = demo.Run(ctx, e.stdout, config); ctx.Err() != nil {
		return errors.New("the demo was interrupted")
	}
	return err
}
