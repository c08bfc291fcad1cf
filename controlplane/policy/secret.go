package policy

// Secret is a credential that no log or format verb can print. The zero Secret is empty.
type Secret struct {
	// A pointer, so that even a dump of the struct around it shows only an address.
	text *string
}

// Reveal returns the credential, to send it to the party that expects it.
func (s Secret) Reveal() string {
	if s.text == nil {
		return ""
	}
	return *s.text
}
