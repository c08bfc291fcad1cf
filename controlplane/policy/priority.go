package policy

import "strings"

// Priority orders the requests that no share covers. A greater one goes first.
type Priority uint8

// The priorities. The zero Priority is none of them.
const (
	Batch Priority = iota + 1
	Standard
	Realtime
	// Priorities is one more than the last Priority, to size an array by.
	Priorities
)

var priorityNames = [Priorities]string{Batch: "batch", Standard: "standard", Realtime: "realtime"}

// String returns the priority's name in the policy.
func (p Priority) String() string { return priorityNames[p] }

// PriorityNamed returns the zero Priority for a name that it does not know.
func PriorityNamed(name string) Priority {
	for p := Batch; p < Priorities; p++ {
		if strings.EqualFold(name, p.String()) {
			return p
		}
	}
	return 0
}
