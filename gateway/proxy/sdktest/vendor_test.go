package sdktest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy/proxytest"
)

// vendor stands in for a vendor's server. Its answers follow the types in that vendor's SDK.
type vendor struct {
	keyHeader, key string
	streamType     string
	// A stream is its opening and its closing.
	plain, opening, closing string
}

// stalling names the model whose streams never get past their opening.
const stalling = "stalling"

func (v vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	switch {
	case r.Header.Get(v.keyHeader) != v.key:
		w.WriteHeader(http.StatusForbidden)
	case !gjson.GetBytes(body, "stream").Bool():
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, v.plain)
	default:
		w.Header().Set("Content-Type", v.streamType)
		_, _ = io.WriteString(w, v.opening)
		_ = http.NewResponseController(w).Flush()
		if gjson.GetBytes(body, "model").Str == stalling {
			<-r.Context().Done()
			return
		}
		_, _ = io.WriteString(w, v.closing)
	}
}

// events frames each JSON object as a server-sent event that is named for its type.
func events(objects ...string) (stream string) {
	for _, object := range objects {
		stream += fmt.Sprintf("event: %s\ndata: %s\n\n", gjson.Get(object, "type").Str, object)
	}
	return stream
}

// call is one request by an SDK. It streams if onText is set, and returns the usage that the SDK read.
type call func(ctx context.Context, url, key, model string, onText func()) (quota.Usage, error)

// checkSDK runs what must hold for every SDK. It returns the SDK's errors for a refusal and for a
// preempted stream.
func checkSDK(t *testing.T, upstream http.Handler, ask call) (refused, preempted error) {
	rig := proxytest.Start(t, proxytest.Config{Upstream: upstream, Limits: "requests: 2/h"})
	var reported quota.Usage
	for _, onText := range []func(){nil, func() {}} {
		usage, err := ask(t.Context(), "http://"+rig.Address, proxytest.ChatKey, "large", onText)
		require.NoError(t, err)
		require.Positive(t, min(usage.Input, usage.CacheRead, usage.Output))
		reported = reported.Plus(usage)
		assert.Equal(t, reported, rig.Settled())
	}
	_, refused = ask(t.Context(), "http://"+rig.Address, proxytest.ChatKey, "large", nil)
	require.Error(t, refused)

	rig = proxytest.Start(t, proxytest.Config{
		Upstream: upstream, Main: "limits: {concurrency: 1}, preempt: true",
		Chat: "priority: batch", Other: "priority: realtime, max_wait: 20s, weight: 3",
	})
	_, preempted = ask(t.Context(), "http://"+rig.Address, proxytest.ChatKey, stalling, func() {
		_, err := ask(t.Context(), "http://"+rig.Address, proxytest.OtherKey, "large", nil)
		require.NoError(t, err)
	})
	require.ErrorContains(t, preempted, "cancelled to make room")
	assert.EqualValues(t, 1, rig.Settled().Output, "what was delivered is charged")
	return refused, preempted
}
