package llm

import "slices"

// edit replaces body[start:end] with text. The zero edit changes nothing.
type edit struct {
	start, end int
	text       []byte
}

// The edits that a body may have, at most one of each kind. They never overlap.
const (
	// usageEdit makes the server report usage, if the client's own body would not.
	usageEdit = iota
	modelEdit
	editKinds
)

// place is where a member's value stands in a body. If the body lacks the member, the place is
// empty, and a value put there needs text before and after it.
type place struct {
	start, end    int
	before, after string
}

// absentMember returns the place for a new first member of the object whose brace is at offset.
// key has its quotes and its colon.
func absentMember(key string, offset int, empty bool) place {
	p := place{start: offset + 1, end: offset + 1, before: key}
	if !empty {
		p.after = ","
	}
	return p
}

func (p place) set(value []byte) edit {
	return edit{p.start, p.end, slices.Concat([]byte(p.before), value, []byte(p.after))}
}

// SendTo makes the upstream's body name this model. Model stays what the client asked for.
func (r *Request) SendTo(model string) {
	r.edits[modelEdit] = edit{}
	if model != r.Model {
		r.edits[modelEdit] = r.model.set(appendQuoted(nil, model))
	}
}

// AppendUpstream appends the pieces of the body to send upstream, given the body that was parsed.
// They must not be written to, and their total length may differ from the body's.
func (r *Request) AppendUpstream(parts [][]byte, body []byte) [][]byte {
	edits, done := r.edits, 0
	slices.SortFunc(edits[:], func(a, b edit) int { return a.start - b.start })
	for _, e := range edits {
		if e.text != nil {
			parts, done = append(parts, body[done:e.start], e.text), e.end
		}
	}
	return append(parts, body[done:])
}
