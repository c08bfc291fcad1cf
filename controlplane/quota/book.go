package quota

import "time"

const (
	// tendEvery is how often a tab's lease is fitted to its demand.
	tendEvery = time.Second
	// leaseIdle is how long a tab keeps a lease that it does not use.
	leaseIdle = 10 * time.Second
)

// Calendar ties the engine's instants to the policy's days.
type Calendar struct {
	Today              Day
	DayEnds, MonthEnds Instant
}

// book is what all budgets share: the date, and their dealings with the store.
type book struct {
	calendar Calendar
	month    Day

	leasing bool // without a store, every tab has its whole budget
	holders uint64
	// Tabs to ask the store about: first those that requests wait for. Then those that it is answering.
	urgent, later, sent []*tab
	tended              round[*tab] // those in use
	closing             bool

	warnings []Warning
}

// lease is a tab's standing with the store.
type lease struct {
	holder         uint64
	leased, others int64
	known          bool  // the store has answered at least once
	low            int64 // ask for more when less than this is unused
	wanted         int64 // by requests that are waiting for it

	asked, urgent, tended bool

	recent, earlier int64 // spent in this round of tending, and the one before
	lastClaim       int64
	lastUse         Instant
}

func (b *book) newLease() lease {
	if !b.leasing {
		return lease{known: true, leased: 3 * maxOwed}
	}
	b.holders++
	return lease{holder: b.holders}
}

func (b *book) ask(t *tab, urgent bool) {
	switch {
	case urgent && !t.urgent:
		b.urgent = append(b.urgent, t)
	case !t.asked:
		b.later = append(b.later, t)
	}
	t.asked, t.urgent = true, t.urgent || urgent
}

func (t *tab) unused() int64 { return t.leased - t.spent - t.open }

// use notes activity, and tops the lease up before a request has to wait for that.
func (t *tab) use(now Instant) {
	b := t.budget.book
	if !b.leasing {
		return
	}
	if t.lastUse = now; !t.tended {
		t.tended, b.tended.members = true, append(b.tended.members, t)
	}
	if !t.known || t.unused() < t.low && !t.budget.limit.Soft {
		b.ask(t, false)
	}
}

// slack is what to draw beyond what is used. A crash strands it, so it is under two seconds of
// spending, room for a few more requests, and never more than a tenth of what is left.
func (t *tab) slack(now Instant) int64 {
	if now.Sub(t.lastUse) > leaseIdle || t.budget.limit.Soft || t.budget.book.closing {
		return 0
	}
	pace := max(t.recent, t.earlier)
	return max(min(pace+pace/2+t.open/4+t.lastClaim, (t.room()-t.open)/10), 0)
}

// UseStore makes budgets spend only what Granted has brought. It must precede the first Commit.
// Holders are numbered from a seed that should be random.
func (e *Engine) UseStore(seed uint64) { e.book.leasing, e.book.holders = true, seed }

// SetCalendar gives the date. It may go back, as a wall clock does.
func (e *Engine) SetCalendar(c Calendar) { e.book.calendar, e.book.month = c, c.Today.Month() }

// WantsLeases reports whether a request waits for Leases. The others can be asked for a few times a second.
func (e *Engine) WantsLeases() bool { return len(e.book.urgent) > 0 }

// Leases fills its argument's capacity with what to ask of the store. Granted must follow.
func (e *Engine) Leases(now Instant, leases []Lease) []Lease {
	b := &e.book
	leases, b.sent = leases[:0], b.sent[:0]
	for _, waiting := range [...]*[]*tab{&b.urgent, &b.later} {
		for ; len(*waiting) > 0 && len(leases) < cap(leases); *waiting = (*waiting)[1:] {
			if t := (*waiting)[0]; t.asked {
				leases, b.sent = append(leases, t.nextLease(now)), append(b.sent, t)
			}
		}
	}
	return leases
}

func (t *tab) nextLease(now Instant) Lease {
	b, used, slack := t.budget, t.spent+t.open, t.slack(now)
	key := BudgetKey{Owner: b.owner, Resource: b.limit.Resource, Soft: b.limit.Soft, Monthly: b.monthly(), Start: t.start}
	want := used + min(t.wanted, max(t.room(), 0)) + slack
	// What goes back cannot be spent meanwhile.
	t.leased, t.low, t.wanted, t.asked, t.urgent = min(t.leased, want), slack/2, 0, false, false
	return Lease{Key: key, Holder: t.holder, Limit: b.limit.Amount, Used: used, Want: want}
}

// Granted takes the store's answers to the latest Leases, or nil if it failed.
func (e *Engine) Granted(grants []Grant) {
	for i, t := range e.book.sent {
		if grants == nil {
			e.book.ask(t, false)
		} else {
			t.leased, t.others, t.known = grants[i].Held, grants[i].Others, true
		}
	}
	clear(e.book.sent)
	e.book.sent = e.book.sent[:0]
}

// ReturnLeases has every tab give back what it has not used, before a clean stop.
func (e *Engine) ReturnLeases() {
	e.book.closing = true
	for _, t := range e.book.tended.members {
		e.book.ask(t, false)
	}
}

// Warnings returns the budgets that have become 80% spent since the last call.
func (e *Engine) Warnings() (warnings []Warning) {
	warnings, e.book.warnings = e.book.warnings, nil
	return warnings
}

// tend fits the lease to its demand, and reports whether the tab is still in use.
func (t *tab) tend(now Instant) bool {
	t.earlier, t.recent = t.recent, 0
	if slack := t.slack(now); t.unused() < 0 || t.unused() > slack+slack/2 {
		t.budget.book.ask(t, false)
	} else if now.Sub(t.lastUse) > leaseIdle && t.open == 0 {
		t.tended = false
	}
	return t.tended
}
