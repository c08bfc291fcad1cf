package policy

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"
)

const (
	keysKey      = "keys"
	keyPrefix    = "weir_"
	digestScheme = "sha256:"
)

// NewKey returns a random API key of at least 128 bits, and the digest that stands for it in the policy.
func NewKey() (key string, digest Digest) {
	key = keyPrefix + rand.Text()
	return key, sha256.Sum256([]byte(key))
}

// String returns the digest as the policy writes it.
func (d Digest) String() string { return digestScheme + hex.EncodeToString(d[:]) }

var keySection = section[Key]{
	{key: "key", example: "sha256:...", read: func(r *reader, f field, k *Key) { set(r, f, &k.Digest, r.parseKey) }},
	{key: "name", read: func(r *reader, f field, k *Key) { set(r, f, &k.Name, parseLabel) }},
	{key: "expires", read: func(r *reader, f field, k *Key) { set(r, f, &k.Expires, parseDate) }},
}

func (r *reader) readKeys(f field, t *tenantDraft) {
	names := map[string]bool{}
	for item := range r.items(f) {
		t.Keys = append(t.Keys, Key{Name: strconv.Itoa(len(t.Keys) + 1)})
		key := &t.Keys[len(t.Keys)-1]
		before := len(r.problems)
		if item.isMapping() {
			keySection.read(r, item, key)
		} else {
			set(r, item, &key.Digest, r.parseKey)
		}
		if len(r.problems) > before {
			continue
		}
		if first, taken := r.keyOwners[key.Digest]; taken {
			r.failf(item, "this key already belongs to %s on line %d; make another with `weir key`", show(first.tenant), first.line)
			continue
		}
		if names[key.Name] {
			r.failf(item, "two keys are named %s; rename one", show(key.Name))
		}
		names[key.Name] = true
		r.keyOwners[key.Digest] = claim{t.Name, item.line}
	}
	t.Keys = slices.Clip(t.Keys)
}

var digestOfNothing Digest = sha256.Sum256(nil)

// parseKey never repeats the text, which may be the key itself.
func (r *reader) parseKey(text string) (Digest, error) {
	digits, isDigest := cutScheme(text, digestScheme)
	if !isDigest {
		secret, err := r.parseSecret(text)
		if errors.Is(err, errLiteralSecret) {
			err = errors.New("a key may not stand in the policy; write its digest as sha256:HEX (`weir key` makes one), or env:NAME or file:PATH")
		}
		return sha256.Sum256([]byte(secret.Reveal())), err
	}
	var digest Digest
	if decoded, err := hex.AppendDecode(digest[:0], []byte(digits)); err != nil || len(decoded) != len(digest) {
		return digest, errors.New("sha256: is not followed by 64 hex digits; copy the whole line that `weir key` prints")
	}
	if digest == digestOfNothing {
		return digest, errors.New("this is the digest of an empty key; make a key with `weir key`")
	}
	return digest, nil
}

// cutScheme removes a prefix such as "env:", in any letter case.
func cutScheme(text, scheme string) (string, bool) {
	if len(text) < len(scheme) || !strings.EqualFold(text[:len(scheme)], scheme) {
		return "", false
	}
	return strings.TrimSpace(text[len(scheme):]), true
}
