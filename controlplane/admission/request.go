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
	// MaxOutput is the stated maximum for each choice, or zero if the request states none.
	MaxOutput quota.Tokens
	// Choices is how many outputs the model will generate: zero for embeddings.
	Choices int
	// Conn is the client's connection, or nil if the gateway does not know it.
	Conn *Conn
}

// Decision is the answer to a Request.
type Decision struct {
	Admitted bool
	// Reservation must be settled, and renewed every RenewEvery until then.
	Reservation ReservationID
	// Pool and Model say where to send an admitted request. Pool is nil in a policy with no pools.
	Pool  *policy.Pool
	Model string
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
}
