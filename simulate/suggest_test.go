package simulate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/simulate"
)

func TestSuggestedLimitsRefuseNoneOfTheTracesAndAreNotLoose(t *testing.T) {
	sources := azure(t)
	suggestion, err := simulate.Suggest(sources, usual)
	require.NoError(t, err)
	t.Log(suggestion)
	got := replay(t, suggestion.String(), usual, sources...).Requests
	assert.Equal(t, len(got), got.Count(simulate.Served))

	for _, proposal := range suggestion {
		for _, limit := range proposal.Limits {
			limit.Amount /= 2
			limit.Burst /= 2
			halved := simulate.Suggestion{{Tenant: proposal.Tenant, Limits: append(proposal.Limits[:0:0], limit)}}
			alone := sources[:1]
			if proposal.Tenant == "code" {
				alone = sources[1:]
			}
			assert.Positive(t, replay(t, halved.String(), usual, alone...).Requests.Count(simulate.Refused), halved)
		}
	}
}

func TestSuggestionIsTheBusiestMinute(t *testing.T) {
	suggestion, err := simulate.Suggest([]simulate.Source{
		from("chat", row(0, 5000, 100), row(50*time.Second, 20_000, 100)),
		from("chat", row(70*time.Second, 30_000, 100), row(3*time.Minute, 100, 100)),
	}, usual)
	require.NoError(t, err)
	assert.Equal(t, "tenants:\n  \"chat\":\n    limits: {requests: 2/m, tokens: 51k/m, concurrency: 1}\n", suggestion.String())
}

func TestSuggestionLeavesRoomForReservations(t *testing.T) {
	tiny := from("null", row(0, 1, 1), row(0, 1, 1), row(0, 0, 0))
	suggestion, err := simulate.Suggest([]simulate.Source{tiny}, usual)
	require.NoError(t, err)
	assert.Equal(t, 3, replay(t, suggestion.String(), usual, tiny).Requests.Count(simulate.Served))
}
