package admission

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// Request is what a gateway knows before it calls the model.
type Request struct {
	Caller Caller
	Model  string
	// Input is an estimate of the prompt.
	Input quota.Tokens
	// MaxInput is the most that the prompt can be, for budgets. Less than Input means Input.
	MaxInput quota.Tokens
	// Customer is ignored unless the tenant has `customers`. It is at most policy.MaxCustomerID bytes.
	Customer string
	// MaxOutput is the stated maximum for each choice, or zero if the request states none.
	MaxOutput quota.Tokens
	// Choices is how many outputs the model will generate: zero for embeddings.
	Choices int
	// Unsized says that the gateway sees no body, and that usage will come in a Report. Budgets then
	// admit the request while anything is left of them.
	Unsized bool
	// Conn is the client's connection, or nil if the gateway does not know it.
	Conn *Conn
	// Priority may lower the tenant's. Zero, or a higher one, leaves it.
	Priority policy.Priority
	// Failed is the pool that gave this request no answer, once that attempt is settled. Admit then
	// tries the fallbacks after it, and does not count the request against the tenant again.
	Failed *policy.Pool
	// Deadline, if above zero, shortens the longest wait in the queue.
	Deadline time.Duration
	// Listener lets the request wait in a queue, and be preempted. With nil it does neither.
	Listener Listener
}

// Listener hears what becomes of a request after Admit has returned. It is called under the gate's
// lock, so it must neither block nor call the gate. It is never called once Settle has returned.
type Listener interface {
	// Decided ends a wait, with an admission or a refusal.
	Decided(Decision)
	// Preempted says that the request has lost its slot. Cancel it, and settle what it has used.
	Preempted()
}

// Decision is the answer to a Request: admitted, queued, unserved, or else refused.
type Decision struct {
	Admitted bool
	// Queued says that the Listener will get the decision within MaxWait. To give up waiting,
	// settle the Reservation with no usage.
	Queued  bool
	MaxWait time.Duration
	// Unserved says that none of the tenant's pools has the model, or that a failed pool has no
	// fallback that the tenant may use.
	Unserved bool

	// Reservation must be settled, and renewed every RenewEvery until then.
	Reservation ReservationID
	// Pool and Model say where to send an admitted request. Pool is nil in a policy with no pools.
	Pool  *policy.Pool
	Model string
	// DowngradedFrom is the model that the request asked for, if a soft cap has replaced it.
	DowngradedFrom string
	// MaxOutput, if above zero, must be sent upstream as the maximum for each choice. A budget
	// depends on it.
	MaxOutput quota.Tokens
	// Factor is what the pool's limits are scaled by, from its floor to 1.
	Factor float64
	// Reserved is what the reservation holds. A stream that outgrows it should renew early.
	Reserved quota.Usage

	// Refusal says why the request was refused; or, under `enforce: false`, why it would have been.
	Refusal quota.Refusal
	// Delay asks the gateway to answer this refusal late, as the kernel cannot hold this client.
	Delay time.Duration
	// Disconnect asks the gateway to take no more requests on this connection (GOAWAY, or close).
	Disconnect bool

	Standings quota.Standings
}

// Settlement is what a request really used.
type Settlement struct {
	Usage quota.Usage
	// Estimated says that the model server reported no usage, so the gateway judged it.
	Estimated bool
	// Overloaded says that the model server answered 429 or 503.
	Overloaded bool
}
