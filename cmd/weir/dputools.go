package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/reconcile"
	"github.com/weir/weir/dpu"
	"github.com/weir/weir/dpu/eswitch"
)

type dryRunReport struct {
	Commands []string `json:"commands"`
}

func (r *dryRunReport) write(p *page) { p.lines(r.Commands...) }

// dryRun needs no card, so it can run on the host, where the policy is.
func (c *card) dryRun(held []string) error {
	if c.Mode != dpu.ESwitch {
		return errors.New("tc commands describe only the eswitch mode; `weir check` prints what XDP gets")
	}
	p, err := policy.Load(c.config)
	if err != nil {
		return err
	}
	if p.Kernel == nil {
		return fmt.Errorf("%s protects no port; add a `kernel` section", c.config)
	}
	for _, name := range held {
		if !slices.ContainsFunc(p.Tenants, func(t *policy.Tenant) bool { return t.Name == name }) {
			return fmt.Errorf("--held: %s has no tenant %q; `weir check` lists them", c.config, name)
		}
	}
	r := &dryRunReport{}
	if len(c.Ports) == 0 {
		if c.Ports, err = eswitch.FindPorts(); err != nil {
			c.Ports = []eswitch.Port{{Uplink: "p0", Host: "pf0hpf"}}
			r.Commands = []string{"# No card's ports were found here, so these have the usual names. --port sets others."}
		}
	}
	r.Commands = append(r.Commands, eswitch.Commands(c.Options.Options, reconcile.Translate(p), held)...)
	return c.print(r)
}

type selftestReport struct {
	Rules []testedRule `json:"rules"`
}

type testedRule struct {
	Uplink     string `json:"uplink"`
	Shape      string `json:"shape"`
	InHardware bool   `json:"in_hardware"`
	Reason     string `json:"reason,omitempty"`
}

func (r *selftestReport) write(p *page) {
	p.table([]string{"UPLINK", "RULE", "IN HARDWARE", "WHY NOT"},
		each(r.Rules, func(t testedRule) []string { return []string{t.Uplink, t.Shape, yesOrNo(t.InHardware), t.Reason} }))
}

func (c *card) selftest() error {
	results, err := eswitch.Selftest(c.Options.Options)
	if err != nil {
		return err
	}
	if err := c.print(&selftestReport{each(results, func(r eswitch.Result) testedRule { return testedRule(r) })}); err != nil {
		return err
	}
	if failed := slices.DeleteFunc(results, func(r eswitch.Result) bool { return r.InHardware }); len(failed) > 0 {
		return fmt.Errorf("the hardware did not take %s; tenants that need one stay with the host's XDP", counted(len(failed), "rule"))
	}
	return nil
}
