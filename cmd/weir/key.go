package main

import (
	"github.com/spf13/cobra"

	"github.com/weir/weir/controlplane/policy"
)

func keyCommand(e *env) *cobra.Command {
	return e.jsonFlag(&cobra.Command{
		Use:   "key",
		Short: "Print a new API key, and its line for the policy",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			key, digest := policy.NewKey()
			return e.print(keyReport{Key: key, Digest: digest.String()})
		},
	})
}

type keyReport struct {
	Key    string `json:"key"`
	Digest string `json:"digest"`
}

func (r keyReport) write(p *page) {
	p.lines("Give this key to the tenant. It is stored nowhere:", "", "  "+r.Key)
	p.lines("Add this line under the tenant's `keys`:", "", "  - "+r.Digest)
}
