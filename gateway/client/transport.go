package client

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"time"
)

var retrying = backoff{first: 500 * time.Millisecond, longest: 8 * time.Second}

// Transport is an http.RoundTripper for those who call a model through weir. It spaces requests by
// the rate-limit headers, and sends refused ones again. Use one for each tenant. The zero value works.
type Transport struct {
	// Base sends the requests. The default is http.DefaultTransport.
	Base http.RoundTripper
	// Attempts is the most times that one request is sent. The default is 5.
	Attempts int
	// MaxWait bounds each wait. A refusal that asks for longer is returned. The default is a minute.
	MaxWait time.Duration

	pace pacer
}

// RoundTrip implements http.RoundTripper. It repeats only what was turned away, with 429, 503 or
// x-should-retry: true, since a request whose connection failed may have been served and charged.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	maxWait := cmp.Or(t.MaxWait, time.Minute)
	for attempt := 1; ; attempt++ {
		if err := t.pace.await(req.Context(), maxWait); err != nil {
			if req.Body != nil {
				req.Body.Close()
			}
			return nil, err
		}
		response, err := cmp.Or(t.Base, http.DefaultTransport).RoundTrip(req)
		if err != nil {
			return nil, err
		}
		t.pace.observe(time.Now(), response.Header)
		asked := retryAfter(response.Header)
		if !turnedAway(response) || !repeatable(req) || asked > maxWait || attempt >= cmp.Or(t.Attempts, 5) {
			return response, nil
		}
		_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // So that the connection can be used again.
		response.Body.Close()
		if err := sleep(req.Context(), min(retryWait(asked, attempt), maxWait)); err != nil {
			return nil, err
		}
		if req, err = rewound(req); err != nil {
			return nil, err
		}
	}
}

func turnedAway(response *http.Response) bool {
	if told, err := strconv.ParseBool(response.Header.Get("X-Should-Retry")); err == nil {
		return told
	}
	return response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable
}

// retryAfter returns the wait that an answer asks for, or zero.
func retryAfter(header http.Header) time.Duration {
	if wait, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return wait
	}
	if wait, err := time.ParseDuration(header.Get("Retry-After") + "s"); err == nil {
		return wait
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(date)
	}
	return 0
}

// retryWait is never less than was asked. Those who were told the same time spread out after it,
// more widely with each attempt.
func retryWait(asked time.Duration, attempt int) time.Duration {
	if asked <= 0 {
		return retrying.wait(attempt - 1)
	}
	return asked + backoff{first: min(asked/4+time.Millisecond, retrying.first), longest: retrying.longest}.wait(attempt-1)
}

func repeatable(req *http.Request) bool {
	return req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
}

func rewound(req *http.Request) (again *http.Request, err error) {
	again = req.Clone(req.Context())
	if req.GetBody != nil {
		again.Body, err = req.GetBody()
	}
	return again, err
}
