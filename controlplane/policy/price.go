package policy

import (
	"unicode"
	"unicode/utf8"
)

// PricedTokens is how many tokens a written price is for.
const PricedTokens = 1_000_000

// Price is what the policy's `models` say of one model.
type Price struct {
	// Model is the entry's name as written, which may be a prefix followed by *.
	Model string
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
	all []*Price
	// byName has each entry twice: under its name as written, and folded.
	byName   map[string]*Price
	prefixes Models
	dearest  *Price
}

// All returns the entries in the file's order.
func (p *Prices) All() []*Price { return p.all }

// Of returns the entry that covers a model, as Models.Match would choose it, or nil.
func (p *Prices) Of(model string) *Price {
	if price := p.byName[model]; price != nil || len(p.all) == 0 {
		return price
	}
	var buffer [maxLabel + utf8.UTFMax]byte
	if price := p.byName[string(appendFolded(buffer[:0], model))]; price != nil {
		return price
	}
	if prefix := p.prefixes.Match(model); prefix != nil {
		return p.byName[prefix.Name]
	}
	return nil
}

// Dearest returns the highest price of each kind of token, or nil if no model has a price.
func (p *Prices) Dearest() *Price { return p.dearest }

// appendFolded gives one spelling to all names that strings.EqualFold finds equal.
// It stops once the result is longer than any entry's name.
func appendFolded(folded []byte, name string) []byte {
	for _, c := range name {
		switch {
		case len(folded) > maxLabel:
			return folded
		case 'a' <= c && c <= 'z':
			c -= 'a' - 'A'
		case c >= utf8.RuneSelf:
			// SimpleFold climbs through a letter's forms, then wraps around to the least.
			for unicode.SimpleFold(c) > c {
				c = unicode.SimpleFold(c)
			}
			c = unicode.SimpleFold(c)
		}
		folded = utf8.AppendRune(folded, c)
	}
	return folded
}
