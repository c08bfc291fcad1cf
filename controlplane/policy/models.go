package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxModels bounds the list that each request's model is matched against.
const maxModels = 1000

// modelDraft is a model whose limits may still be overridden.
type modelDraft struct {
	name   string
	limits limitSet
}

var modelSection = section[limitSet]{{key: "limits", read: gatewayLimits.read}}

// readModels merges a list of names, or a mapping from names to limits, into a copy of inherited.
// It passes each model that the field names to check.
func (r *reader) readModels(f field, inherited []modelDraft, check func(at field, name string)) []modelDraft {
	models, written := slices.Clone(inherited), map[string]bool{}
	add := func(at field, name string) *limitSet {
		if written[strings.ToLower(name)] {
			r.failf(at, "%v", repeatedModel(name))
		}
		written[strings.ToLower(name)] = true
		check(at, name)
		i := slices.IndexFunc(models, func(m modelDraft) bool { return strings.EqualFold(m.name, name) })
		if i < 0 {
			i, models = len(models), append(models, modelDraft{name: name})
		}
		if len(models) > maxModels {
			r.failf(at, "there are more than %d models; cover several with a prefix, like llama-*", maxModels)
		}
		return &models[i].limits
	}
	if !f.isMapping() {
		for item := range r.items(f) {
			if name, ok := scalar(r, item, parseModelName); ok {
				add(item, name)
			}
		}
		return models
	}
	r.entries(f, func(entry field) {
		if _, err := parseModelName(entry.key); err != nil {
			r.failf(entry, "%v", err)
			return
		}
		modelSection.read(r, entry, add(entry, entry.key))
	})
	return models
}

func repeatedModel(name string) error {
	return fmt.Errorf("%s is repeated, and letter case does not count; keep one", show(name))
}

func isPrefix(model string) bool { return strings.HasSuffix(model, "*") }

// parseOneModel reads a name that weir will put in a request.
func parseOneModel(text string) (string, error) {
	if strings.Contains(text, "*") {
		return "", fmt.Errorf("%s is a prefix; name the one model to ask for", show(text))
	}
	return parseModelName(text)
}

func parseModelName(text string) (string, error) {
	switch {
	case text == "" || len(text) > maxLabel || !isPrintable(text) || strings.Contains(text, ","):
		return "", fmt.Errorf("%s is not a model's name; write it as requests do, or several as [large, small]", show(text))
	case strings.Contains(strings.TrimSuffix(text, "*"), "*"):
		return "", fmt.Errorf("%s has a * before its end; write a whole name, or a prefix like llama-*", show(text))
	}
	return text, nil
}

// finishModels puts models in the order of matching. Equal ones are stored once.
func (r *reader) finishModels(drafts []modelDraft) Models {
	models := make(Models, len(drafts))
	for i, draft := range drafts {
		draft.limits = draft.limits.withoutLines()
		if r.models[draft] == nil {
			r.models[draft] = &Model{Name: draft.name, Limits: r.share(&draft.limits)}
		}
		models[i] = r.models[draft]
	}
	models.sort()
	return models
}

func (m Models) sort() {
	slices.SortStableFunc(m, func(a, b *Model) int { return cmp.Compare(b.precedence(), a.precedence()) })
}

func (m *Model) precedence() int {
	if isPrefix(m.Name) {
		return len(m.Name)
	}
	return maxLabel + 1
}

// overlap reports whether some request's model matches both one of m and a name, which may be a prefix.
func (m Models) overlap(name string) bool {
	other := Models{{Name: name}}
	return m.Match(name) != nil || slices.ContainsFunc(m, func(model *Model) bool { return other.Match(model.Name) != nil })
}

func (m Models) names() []string {
	names := make([]string, len(m))
	for i, model := range m {
		names[i] = model.Name
	}
	return names
}

// readTenantModels needs the tenant's pools. In `defaults`, which may name none, any pool will do.
func (r *reader) readTenantModels(f field, t *tenantDraft) {
	if !f.isMapping() && !f.isEmpty() {
		r.failf(f, "gives a tenant limits for a model, and its pools say which it may use; write it like {large: {limits: {tokens: 50k/m}}}")
		return
	}
	pools := t.Pools
	if pools == nil && t != &r.defaults {
		pools = r.openPools(t.Name)
	}
	if pools == nil {
		pools = r.policy.Pools
	}
	t.models = r.readModels(f, t.models, func(at field, name string) {
		if len(pools) == 0 || slices.ContainsFunc(pools, func(p *Pool) bool { return p.reaches(name) }) {
			return
		}
		var served []string
		for _, pool := range pools {
			served = append(served, pool.Models.names()...)
		}
		r.failf(at, "none of the tenant's pools serves this model; %s", suggest(name, served))
	})
	t.Models = r.finishModels(t.models)
}

// reaches reports whether a request to the pool may end at a model, there or by a fallback.
func (p *Pool) reaches(model string) bool {
	if p.Models.overlap(model) {
		return true
	}
	for f := p.Fallback; f != nil; f = f.Pool.Fallback {
		if f.Model != "" && (Models{{Name: model}}).Match(f.Model) != nil {
			return true
		}
	}
	return false
}
