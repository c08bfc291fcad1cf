package dataplane

// Verdict is what became of a packet, and why.
type Verdict uint8

// The verdicts on a packet that was charged to somebody.
const (
	Pass Verdict = iota
	DropHold
	DropConnections
	DropRequests
	DropBytes
	verdicts
)

// Reason names the cause of a drop, as in the policy. It is empty for Pass.
func (v Verdict) Reason() string {
	return [verdicts]string{"", "hold", "connections", "requests", "bytes"}[v]
}

// Count is an amount of traffic.
type Count struct {
	Packets, Bytes uint64
}

// Counts is traffic by Verdict. Under Observe, a drop is counted although the packet passed.
type Counts [verdicts]Count

// Dropped sums the verdicts other than Pass.
func (c *Counts) Dropped() (sum Count) {
	for _, count := range c[Pass+1:] {
		sum.Packets += count.Packets
		sum.Bytes += count.Bytes
	}
	return sum
}

// Status is a data plane's account of itself.
type Status struct {
	// Attachments says where the plane enforces.
	Attachments []Attachment
	// Tenants leaves out those that have had no traffic.
	Tenants map[string]Counts
	// Unknown is traffic to a protected port from no tenant.
	Unknown Counts
	// Malformed is traffic that could not be parsed, and so passed.
	Malformed Count
	// Bindings is the number of bound flows.
	Bindings int
	// Offloads is by tenant, for a plane that may have to leave a tenant's rules to another.
	Offloads map[string]Offload
}

// Offload says whether a tenant's rules are really in hardware.
type Offload struct {
	InHardware bool
	// Reason says why they are not.
	Reason string
}

// Attachment is one place where a data plane sees packets.
type Attachment struct {
	Interface string
	// Mode is "native" or "generic" for XDP, or "eswitch". It is empty while the plane is not attached.
	Mode string
	// Problem says why the plane is not attached.
	Problem string
}
