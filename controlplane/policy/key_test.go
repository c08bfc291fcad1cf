package policy

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNewKeyMatchesItsLineInThePolicy(t *testing.T) {
	key, digest := NewKey()
	other, _ := NewKey()
	assert.NotEqual(t, key, other)
	for _, line := range []string{digest.String(), strings.ToUpper(digest.String())} {
		assert.Equal(t, digestOf(key), parsed(t, "tenants: {a: {keys: "+line+"}}").Tenants[0].Keys[0].Digest)
	}
}

func TestSecretFileIsReadHoweverItWasSaved(t *testing.T) {
	for _, content := range []string{"xyz", "xyz\n", "xyz\r\n\r\n", "\ufeffxyz\n", "\xff\xfex\x00y\x00z\x00\r\x00\n\x00"} {
		dir := folderWith(t, map[string]string{"key": content})
		p, err := Parse(filepath.Join(dir, "weir.yaml"), []byte("pools: {main: {key: file:key}}\ntenants: {a: {keys: file:key}}"))
		require.NoError(t, err)
		assert.Equal(t, "xyz", p.Pools[0].Key.Reveal())
		assert.Equal(t, digestOf("xyz"), p.Tenants[0].Keys[0].Digest)
		assert.NotContains(t, fmt.Sprintf("%+v %#v", p.Pools[0].Key, p.Pools[0]), "xyz")
	}
}

func TestErrorsNeverRepeatASecret(t *testing.T) {
	t.Chdir(folderWith(t, map[string]string{"two-lines": "hunter2\nhunter2\n", "large": strings.Repeat("hunter2", 9999)}))
	for _, text := range []string{
		"tenants: {a: {keys: hunter2}}",
		"tenants: {a: {keys: [sha256:hunter2]}}",
		"tenants: {a: {keys: {key: hunter2}}}",
		"tenants: {a: {keys: {hunter2: old}}}",
		"tenants: {a: {keys: [{hunter2: old, hunter2: new}]}}",
		"tenants: {a: {keys: *hunter2}}",
		"tenants: {a: {keys: env:sk-hunter2}}",
		"tenants: {a: {keys: file:weir_hunter2}}",
		"tenants: {a: {keys: file:two-lines}}",
		"tenants: {a: {keys: file:large}}",
		"tenants: {a: {sk-hunter2: }}",
		"tenants: {a: {sources: hunter2hunter2hunter2hunter2}}",
		"pools: {main: {key: hunter2}}" + oneTenant,
		"pools: {main: {url: 'http://me:hunter2@host'}}" + oneTenant,
		"pools: {main: {url: 'http://host?key=hunter2'}}" + oneTenant,
		"proxy: {listen: :80, tls: {cert: large, key: '-----BEGIN hunter2'}}" + oneTenant,
	} {
		assert.NotContains(t, refusal(t, text), "hunter2", text)
	}
}

func TestExpirySpellings(t *testing.T) {
	for _, date := range []string{
		"2027-03-01", "2027-3-1", "2027/03/01", "1 march 2027", "Mar 1, 2027", "2027-03-01 00:00", "2027-03-01T02:00:00+02:00", "2027-03-01t00:00:00.000z",
	} {
		p := parsed(t, "tenants:\n  a:\n    keys:\n      key: "+digestOf("key").String()+"\n      expires: "+date)
		assert.Equal(t, time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC), p.Tenants[0].Keys[0].Expires, date)
	}
}
