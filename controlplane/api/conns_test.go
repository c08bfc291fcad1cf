package api

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/dataplane"
)

func (f *fixture) bind(tenant string, c *weirv1.Connection) bool {
	f.t.Helper()
	response, err := f.Bind(f.t.Context(), &weirv1.BindRequest{Tenant: tenant, Connection: c})
	require.NoError(f.t, err)
	return response.Bound
}

func (f *fixture) unbind(c *weirv1.Connection) {
	f.t.Helper()
	_, err := f.Unbind(f.t.Context(), &weirv1.UnbindRequest{Connection: c})
	require.NoError(f.t, err)
}

func TestAdmitBindsAndUnbindEndsIt(t *testing.T) {
	f := newFixture(t, "{}")
	f.admit(&weirv1.AdmitRequest{Key: chatKey, Connection: connection("[::ffff:10.1.0.5]:4000", 1)})
	f.awaitBound(map[string]string{"10.1.0.5:4000": "chat"})
	f.unbind(connection("10.1.0.5:4000", 1))
	f.awaitBound(map[string]string{})
}

func TestLateCallsMissThePortsNextUser(t *testing.T) {
	f := newFixture(t, "{}")
	earlier, later := connection("10.1.0.5:4000", 1), connection("10.1.0.5:4000", 2)
	require.True(t, f.bind("chat", earlier))
	require.True(t, f.bind("other", later))

	assert.False(t, f.bind("chat", earlier))
	assert.True(t, f.admit(&weirv1.AdmitRequest{Tenant: "chat", Connection: earlier}).Admitted)
	f.unbind(earlier)
	assert.True(t, f.bind("other", later))
	f.awaitBound(map[string]string{"10.1.0.5:4000": "other"})
}

func TestBindThatArrivesAfterItsUnbindDoesNothing(t *testing.T) {
	f := newFixture(t, "{}")
	f.unbind(connection("10.1.0.5:4000", 1))
	assert.False(t, f.bind("chat", connection("10.1.0.5:4000", 1)))
}

func TestConnectionThatMayCarrySeveralTenantsIsNotBound(t *testing.T) {
	f := newFixture(t, "{}")
	forwarded := connection("10.1.0.5:4000", 1)
	forwarded.Forwarded = true
	assert.False(t, f.bind("chat", forwarded))

	shared := connection("10.1.0.6:4000", 1)
	assert.True(t, f.bind("chat", shared))
	assert.False(t, f.bind("other", shared))
	f.awaitBound(map[string]string{})
}

func TestBindAndUnbindNeedAConnection(t *testing.T) {
	f := newFixture(t, "{}")
	_, err := f.Bind(t.Context(), &weirv1.BindRequest{Tenant: "chat"})
	assertCode(t, codes.InvalidArgument, err)
	_, err = f.Unbind(t.Context(), &weirv1.UnbindRequest{})
	assertCode(t, codes.InvalidArgument, err)
}

func TestTableForgetsTheQuietestConnections(t *testing.T) {
	f := newFixture(t, "{}")
	chat, err := f.gate.Identify("chat")
	require.NoError(t, err)
	table, now := newConnTable(f.gate, 2), time.Now()
	use := func(client string) {
		flow := dataplane.Flow{Client: netip.MustParseAddrPort(client), Server: netip.MustParseAddrPort("10.0.0.1:8443")}
		require.True(t, table.open(now, flow, 1).Bind(chat))
	}

	use("10.1.0.5:1")
	use("10.1.0.5:2")
	use("10.1.0.5:1")
	use("10.1.0.5:3")
	f.awaitBound(map[string]string{"10.1.0.5:1": "chat", "10.1.0.5:3": "chat"})

	now = now.Add(dataplane.BindingLife)
	use("10.1.0.5:2")
	f.awaitBound(map[string]string{"10.1.0.5:2": "chat"})
}
