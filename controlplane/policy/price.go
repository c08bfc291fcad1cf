package policy

import "cmp"

// Price is what the policy's `models` say of one model.
type Price struct {
	// Priced is false for an entry that has only a MaxOutput or a Downgrade.
	Priced bool
	// These are for one token. Unless written, CachedInput and CacheWrite are Input.
	Input, CachedInput, CacheWrite, Output Money
	// MaxOutput is the most that the model ever generates for one choice, or zero if unknown.
	MaxOutput int64
	// Downgrade is the model that serves this one's requests past a soft cap, or empty.
	Downgrade string
}

// Prices are by model. The zero Prices has none.
type Prices struct {
	byName map[string]*Price
}

// Of returns a model's entry, or nil.
func (p *Prices) Of(model string) *Price { return p.byName[model] }

// Dearest returns the highest price of each kind of token, or nil if no model has a price.
func (p *Prices) Dearest() (dearest *Price) {
	for _, price := range p.byName {
		if price.Priced {
			d := cmp.Or(dearest, price)
			dearest = &Price{
				Priced: true, Input: max(d.Input, price.Input), CachedInput: max(d.CachedInput, price.CachedInput),
				CacheWrite: max(d.CacheWrite, price.CacheWrite), Output: max(d.Output, price.Output),
			}
		}
	}
	return dearest
}
