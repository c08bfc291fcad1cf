package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/loader"
)

func detachCommand(e *env) *cobra.Command {
	var pin string
	command := &cobra.Command{
		Use:   "detach",
		Short: "Remove everything that weir put in the kernel",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if pin == "" {
				pin = e.policyPin()
			}
			if err := loader.Detach(pin); err != nil {
				return err
			}
			_, err := fmt.Fprintf(e.stdout, "Nothing of weir's is left at %s.\n", printable(cmp.Or(pin, "the default pin")))
			return err
		},
	}
	command.Flags().StringVar(&pin, "pin", "", "the `FOLDER` of the pins (default: the policy's kernel.pin)")
	return command
}

// policyPin is empty for the default. It does without a policy if it must, since detaching is the
// way out when all else is broken.
func (e *env) policyPin() string {
	p, err := policy.Load(e.config)
	if err != nil {
		e.complain(fmt.Errorf("%w\nso the default pin is used; give --pin for another", err))
		return ""
	}
	if p.Kernel == nil {
		return ""
	}
	return p.Kernel.Pin
}
