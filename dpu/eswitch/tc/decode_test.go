package tc

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func message(f Filter) (bytes []byte) {
	for _, part := range append(filterAddress(Link{}, f.Chain, f.Priority, f.protocol(), 1), f.options(Link{Index: 7})) {
		bytes = append(bytes, part.Serialize()...)
	}
	return bytes
}

var sample = Filter{
	Chain: 3, Priority: 9, Police: 5, Verdict: Redirect, HardwareOnly: true,
	Match: Match{Source: netip.MustParsePrefix("2001:db8::/32"), DestinationPort: 443, Flags: Flags{PSH, SYN | PSH}},
}

func TestFilterIsReadAsItWasWritten(t *testing.T) {
	f, ok := decodeFilter(message(sample))
	require.True(t, ok)
	assert.Equal(t, InstalledFilter{Filter: sample, Handle: 1, RedirectsTo: 7}, f)
}

func TestPoliceIsEqualToWhatTheKernelKeeps(t *testing.T) {
	for _, p := range []Police{{Rate: 12.5e9, Burst: 1e9 + 1}, {Rate: 333, Burst: 90_000}, {Packets: true, Rate: 7, Burst: 3, HardwareOnly: true}} {
		_, action := policeTable()
		p.encode(action)
		kept := decodePolice(action.Serialize()[4:])
		assert.True(t, p.Equal(kept.Police), "%v became %v", p, kept)
		p.Burst *= 2
		assert.False(t, p.Equal(kept.Police))
	}
}

// A dump also has other programs' filters, of any shape.
func FuzzAnyFilterDecodesWithoutPanic(f *testing.F) {
	f.Add(message(sample))
	f.Fuzz(func(t *testing.T, bytes []byte) {
		if filter, ok := decodeFilter(bytes); ok {
			assert.True(t, filter.Match.Source.Addr().IsValid())
		}
	})
}
