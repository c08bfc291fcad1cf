package policy

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 64 << 20

func (r *reader) document(text []byte) (field, bool) {
	var doc yaml.Node
	if err := yaml.NewDecoder(bytes.NewReader(text)).Decode(&doc); err != nil {
		if errors.Is(err, io.EOF) {
			err = errors.New("is empty")
		}
		r.failf(field{key: "policy", line: 1}, "%v", err)
		return field{}, false
	}
	return newField("policy", 1, doc.Content[0]), true
}
