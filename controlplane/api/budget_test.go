package api

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/controlplane/policy"
)

// pricedFixture has a model at 1.00 for a thousand tokens, and a cheaper one. chat is that tenant's keys.
func pricedFixture(t *testing.T, chat string) *fixture {
	t.Helper()
	return fixtureWith(t, `
pools: {main: {url: "http://127.0.0.1:8000"}}
models:
  large: {input: 1000, output: 1000, downgrade: small}
  small: {input: 1, output: 1}
tenants: {chat: {keys: [`+chatDigest.String()+`], `+chat+`}}
`)
}

func (f *fixture) spend(customer string, tokens int64) {
	f.t.Helper()
	_, err := f.Report(f.t.Context(), &weirv1.ReportRequest{Tenant: "chat", Customer: customer, Model: "large", Usage: &weirv1.Usage{Input: tokens}})
	require.NoError(f.t, err)
}

func TestBudgetReservesMaxInputAndSendsWhatIsLeftAsTheMaximum(t *testing.T) {
	f := pricedFixture(t, "limits: {cost: {hard: 1/mo}}")
	request := &weirv1.AdmitRequest{Tenant: "chat", Model: "large", Input: 100, MaxInput: 400}
	first := f.admit(request)
	require.True(t, first.GetAdmitted())
	assert.EqualValues(t, 600, first.GetMaxOutput())

	refusal := f.admit(request).GetRefusal()
	assert.False(t, refusal.GetSpent(), "only a reservation is in the way")
	assert.Equal(t, "cost", refusal.GetLimit().GetResource())
	assert.Equal(t, "monthly", refusal.GetLimit().GetAlgorithm())
	assert.EqualValues(t, policy.Dollar, refusal.GetLimit().GetAmount())

	_, err := f.Settle(t.Context(), &weirv1.SettleRequest{Reservation: first.GetReservation(), Usage: &weirv1.Usage{Input: 100, Output: 600}})
	require.NoError(t, err)
	assert.True(t, f.admit(request).GetRefusal().GetSpent())
	assert.True(t, f.admit(&weirv1.AdmitRequest{Tenant: "chat", Model: "other", Input: 1}).GetRefusal().GetUnpriced())
}

func TestPastASoftCapTheAnswerNamesBothModels(t *testing.T) {
	f := pricedFixture(t, "limits: {cost: {soft: 1/mo}}")
	f.spend("", 1001)
	response := f.admit(&weirv1.AdmitRequest{Tenant: "chat", Model: "large", Input: 1})
	assert.Equal(t, "small", response.GetModel())
	assert.Equal(t, "large", response.GetDowngradedFrom())
}

func TestReportChargesItsCustomerAlone(t *testing.T) {
	f := pricedFixture(t, "customers: {header: X-Customer, limits: {cost: {hard: 1/mo}}}")
	f.spend("acme", 1000)
	request := &weirv1.AdmitRequest{Tenant: "chat", Customer: "acme", Model: "large", Input: 1, MaxOutput: 1}
	assert.True(t, f.admit(request).GetRefusal().GetCustomer())
	request.Customer = "globex"
	assert.True(t, f.admit(request).GetAdmitted())
}

func TestMalformedCustomerOrBoundFailsTheCall(t *testing.T) {
	f := newFixture(t, "{}")
	for _, customer := range []string{"a\nb", strings.Repeat("a", policy.MaxCustomerID+1)} {
		_, err := f.Admit(t.Context(), &weirv1.AdmitRequest{Tenant: "chat", Customer: customer})
		assertCode(t, codes.InvalidArgument, err)
		_, err = f.Report(t.Context(), &weirv1.ReportRequest{Tenant: "chat", Customer: customer})
		assertCode(t, codes.InvalidArgument, err)
	}
	_, err := f.Admit(t.Context(), &weirv1.AdmitRequest{Tenant: "chat", MaxInput: -1})
	assertCode(t, codes.InvalidArgument, err)
}
