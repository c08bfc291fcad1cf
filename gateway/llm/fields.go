package llm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/gateway/llm/jsonscan"
)

// longestModel bounds a model's name, in bytes as written.
const longestModel = 1024

// fields reads the values that decide what a request costs, in the one spelling on which all
// servers agree. Like its scanner, it keeps the first fault for the end.
type fields struct {
	jsonscan.Scanner
	err error
}

// members are the names in one object that matter, at most 64, and which of them have been seen.
type members struct {
	names []string
	seen  uint64
}

// member reads a key, and returns it if it is one of m's names, or else "". Servers differ on
// whether the first or the last of two members counts, and on whether letter case matters.
func (f *fields) member(m *members) string {
	key := f.Key()
	for i, name := range m.names {
		if string(key) == name {
			if m.seen&(1<<i) != 0 {
				f.refuse(name, "is given twice; give it once")
			}
			m.seen |= 1 << i
			return name
		}
	}
	if slices.ContainsFunc(key, func(c byte) bool { return c < '_' || c > 'z' }) {
		f.checkSpelling(key, m.names)
	}
	return ""
}

func (f *fields) checkSpelling(key []byte, names []string) {
	if f.err == nil && bytes.IndexByte(key, '\\') >= 0 {
		f.err = fmt.Errorf("the parameter name before byte %d has an escape; write it in plain characters", f.Offset())
	}
	for _, name := range names {
		if bytes.EqualFold(key, []byte(name)) {
			f.refuse(name, "must be written in lower case")
		}
	}
}

// null reads the next value if it is null, which means the same as leaving the member out.
func (f *fields) null() bool {
	if f.Peek() != jsonscan.Null {
		return false
	}
	f.Skip()
	return true
}

func (f *fields) flag(name string) bool {
	if f.Peek() != jsonscan.Bool {
		f.refuse(name, "must be true or false, without quotes")
	}
	return string(f.Skip()) == "true"
}

func (f *fields) count(name string, least, most int64) int64 {
	n, ok := f.Count(most)
	if (!ok || n < least) && f.err == nil {
		f.refuse(name, fmt.Sprintf("must be a whole number from %d to %d, in digits alone, or be left out", least, most))
	}
	return n
}

// model reads the value of the member that names the model, and notes where it stands.
func (f *fields) model(last string) (name string, at place) {
	f.Peek()
	start := f.Offset()
	if !f.null() {
		name = f.modelName(last)
	}
	return name, place{start: start, end: f.Offset()}
}

// modelName returns last if that is the name, which saves an allocation.
func (f *fields) modelName(last string) string {
	kind := f.Peek()
	quoted := f.Skip()
	if kind != jsonscan.String || len(quoted) > longestModel+len(`""`) {
		f.refuse("model", fmt.Sprintf("must be a string of at most %d bytes", longestModel))
		return ""
	}
	if f.Failed() || f.err != nil {
		return ""
	}
	name := quoted[1 : len(quoted)-1]
	switch {
	case bytes.IndexByte(name, '\\') >= 0: // Some encoders write a slash as \/.
		var decoded string
		f.err = json.Unmarshal(quoted, &decoded)
		return decoded
	case string(name) == last:
		return last
	}
	return string(name)
}

// measure reads any value, and returns its size.
func (f *fields) measure() int {
	start := f.Size()
	f.Skip()
	return f.Size() - start
}

func (f *fields) refuse(name, reason string) {
	if f.err == nil {
		f.err = fmt.Errorf("%s %s", name, reason)
	}
}

// end returns why the body is refused, if it is.
func (f *fields) end(body []byte) error {
	err := f.End()
	switch {
	case err == nil:
		return f.err
	case bytes.HasPrefix(body, []byte("\uFEFF")):
		return errors.New("the body starts with a byte order mark; send UTF-8 without one")
	}
	return fmt.Errorf("the body is not a valid JSON object: %w", err)
}
