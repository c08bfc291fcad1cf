package admission

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/dataplane"
)

// kernel records what a gate asks of the kernel tier.
type kernel struct {
	holds    map[string]time.Duration
	bindings map[dataplane.Flow]dataplane.Binding
	shared   map[string]bool
	calls    int
}

func (k *kernel) Hold(tenant string, remaining time.Duration) { k.calls++; k.holds[tenant] = remaining }
func (k *kernel) Bind(b dataplane.Binding)                    { k.calls++; k.bindings[b.Flow] = b }
func (k *kernel) Unbind(flow dataplane.Flow, _ uint64)        { k.calls++; delete(k.bindings, flow) }
func (k *kernel) ShareSources(tenant string, shared bool)     { k.calls++; k.shared[tenant] = shared }

// rig is a gate with a clock that the test moves.
type rig struct {
	t testing.TB
	*Gate
	kernel *kernel
	wall   time.Time
}

func parse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("weir.yaml", []byte(text))
	require.NoError(t, err)
	return p
}

func newRig(t testing.TB, text string) *rig {
	t.Helper()
	r := &rig{t: t, wall: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), kernel: &kernel{
		holds: map[string]time.Duration{}, bindings: map[dataplane.Flow]dataplane.Binding{}, shared: map[string]bool{},
	}}
	r.Gate = New(parse(t, text), Options{Enforcer: r.kernel, Now: func() time.Time { return r.wall }})
	return r
}

func (r *rig) pass(d time.Duration) {
	r.wall = r.wall.Add(d)
	r.Advance()
}

func (r *rig) caller(tenant string) Caller {
	r.t.Helper()
	caller, err := r.Identify(tenant)
	require.NoError(r.t, err)
	return caller
}

func (r *rig) connect(client string) *Conn {
	return r.Connect(dataplane.Flow{Client: netip.MustParseAddrPort(client), Server: netip.MustParseAddrPort("10.0.0.1:443")})
}

// ask sends a request that reserves exactly the given tokens.
func (r *rig) ask(tenant string, tokens quota.Tokens, conn *Conn) Decision {
	return r.Admit(&Request{Caller: r.caller(tenant), Input: tokens, Conn: conn})
}

func (r *rig) admitted(tenant string, tokens quota.Tokens, conn *Conn) ReservationID {
	r.t.Helper()
	d := r.ask(tenant, tokens, conn)
	require.True(r.t, d.Admitted)
	return d.Reservation
}

// flood has the tenant noisy send n requests that are all refused, and returns the last answer.
func (r *rig) flood(n int, conn *Conn) (last Decision) {
	r.t.Helper()
	for range n {
		last = r.ask("noisy", 10, conn)
		require.False(r.t, last.Admitted)
	}
	return last
}

func (r *rig) settle(id ReservationID, input quota.Tokens) bool {
	return r.Settle(id, Settlement{Usage: quota.Usage{Input: input}})
}

func (r *rig) status(tenant string) *TenantStatus {
	r.t.Helper()
	status, err := r.Tenant(tenant)
	require.NoError(r.t, err)
	return status
}

// boundTo returns the tenant that the kernel charges a connection to.
func (r *rig) boundTo(conn *Conn) string { return r.kernel.bindings[conn.flow].Tenant }

func (r *rig) spared(conn *Conn) bool { return r.kernel.bindings[conn.flow].Spared }
