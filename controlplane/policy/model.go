package policy

import (
	"slices"
	"strings"
)

// Model is a model's name, or a prefix of names followed by *, with the limits on its use.
type Model struct {
	Name   string
	Limits Limits
}

// Models are in the order of matching: whole names, then prefixes from the longest.
type Models []*Model

// Match returns the entry that covers a name, or nil. Letter case does not count, since a server
// that ignores it would otherwise let a request escape its model's limits.
func (m Models) Match(name string) *Model {
	for _, model := range m {
		prefix, isPrefix := strings.CutSuffix(model.Name, "*")
		if isPrefix && len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) || strings.EqualFold(name, prefix) {
			return model
		}
	}
	return nil
}

// AreLimited reports whether any of the models has a limit.
func (m Models) AreLimited() bool {
	return slices.ContainsFunc(m, func(model *Model) bool { return len(model.Limits) > 0 })
}
