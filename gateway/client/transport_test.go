package client

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// script answers the first requests with a status and headers, and the rest with 200.
type script struct {
	times, status int
	header        []string
	bodies        []string
}

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	answer := httptest.NewRecorder()
	if s.bodies = append(s.bodies, string(body)); len(s.bodies) <= s.times {
		for _, line := range s.header {
			name, value, _ := strings.Cut(line, ": ")
			answer.Header().Set(name, value)
		}
		answer.WriteHeader(s.status)
	}
	return answer.Result(), err
}

func send(ctx context.Context, transport *Transport, body io.Reader) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://model.test/", body)
	if err != nil {
		return 0, err
	}
	response, err := transport.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestTransportObeysRefusals(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		script       script
		sent, status int
		least, most  time.Duration
	}{
		"milliseconds come first": {script{times: 1, status: 429, header: []string{"retry-after: 1", "retry-after-ms: 200"}}, 2, 200, 200 * ms, 251 * ms},
		"seconds":                 {script{times: 1, status: 503, header: []string{"retry-after: 3"}}, 2, 200, 3000 * ms, 3500 * ms},
		"date":                    {script{times: 1, status: 429, header: []string{"retry-after: Sat, 01 Jan 2000 00:00:09 GMT"}}, 2, 200, 9000 * ms, 9500 * ms},
		"doubles, then gives up":  {script{times: 9, status: 429}, 5, 429, 3750 * ms, 7500 * ms},
		"told not to":             {script{times: 1, status: 429, header: []string{"x-should-retry: false"}}, 1, 429, 0, 0},
		"told to":                 {script{times: 1, status: 500, header: []string{"x-should-retry: true"}}, 2, 200, 250 * ms, 500 * ms},
		"may have been served":    {script{times: 1, status: 504}, 1, 504, 0, 0},
		"too long a wait":         {script{times: 1, status: 429, header: []string{"retry-after: 61"}}, 1, 429, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				status, err := send(t.Context(), &Transport{Base: &tc.script}, strings.NewReader("x"))
				require.NoError(t, err)
				assert.Equal(t, tc.status, status)
				assert.Equal(t, strings.Repeat("x", tc.sent), strings.Join(tc.script.bodies, ""))
				assert.WithinRange(t, time.Now(), began.Add(tc.least), began.Add(tc.most))
			})
		})
	}
}

func TestTransportSendsOnceWhatItCannotRewind(t *testing.T) {
	status, err := send(t.Context(), &Transport{Base: &script{times: 1, status: 429}}, io.MultiReader(strings.NewReader("x")))
	require.NoError(t, err)
	assert.Equal(t, 429, status)
}

func TestTransportStopsWaitingWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := send(ctx, &Transport{Base: &script{times: 1, status: 429}}, strings.NewReader("x"))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestTransportPacesByTheHeaders(t *testing.T) {
	for name, tc := range map[string]struct {
		header []string
		want   time.Duration
	}{
		"room":      {[]string{"x-ratelimit-limit-requests: 60", "x-ratelimit-remaining-requests: 3", "x-ratelimit-reset-requests: 57s"}, 0},
		"none left": {[]string{"x-ratelimit-limit-requests: 60", "x-ratelimit-remaining-requests: 0", "x-ratelimit-reset-requests: 1m0s"}, 3 * time.Second},
		"no tokens": {[]string{"x-ratelimit-limit-tokens: 9000", "x-ratelimit-remaining-tokens: 0", "x-ratelimit-reset-tokens: 50s"}, 1500 * time.Millisecond},
		"nonsense":  {[]string{"x-ratelimit-limit-requests: -1", "x-ratelimit-remaining-requests: 0", "x-ratelimit-reset-requests: 1m0s"}, 0},
		"Anthropic's": {[]string{
			"anthropic-ratelimit-requests-limit: 5", "anthropic-ratelimit-requests-remaining: 0", "anthropic-ratelimit-requests-reset: 2000-01-01T00:00:10Z",
		}, 6 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, transport := time.Now(), &Transport{Base: &script{times: 1, status: 200, header: tc.header}}
				for range 4 {
					_, err := send(t.Context(), transport, strings.NewReader("x"))
					require.NoError(t, err)
				}
				assert.Equal(t, tc.want, time.Since(began))
			})
		})
	}
}
