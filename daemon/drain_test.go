package daemon

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/testenv/model"
)

// openStream starts a stream through the proxy, which the upstream finishes only when told to.
func openStream(t *testing.T, drainTimeout string) (d *running, body io.Reader, finish chan<- struct{}) {
	t.Helper()
	finished := make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"Hello"}}]}`+"\n\n")
		w.(http.Flusher).Flush()
		select {
		case <-finished:
			fmt.Fprint(w, "data: [DONE]\n\n")
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(upstream.Close)
	d = start(t, policyFile(t, chatPolicy("60/m")+fmt.Sprintf(
		"proxy: {listen: '127.0.0.1:0'}\npools: {main: {url: %q}}\ndrain_timeout: %s\n", upstream.URL, drainTimeout)))

	request, err := http.NewRequest(http.MethodPost, "http://"+d.Addr(Proxy).String()+model.ChatPath,
		bytes.NewReader(model.Request{Tokens: model.Tokens{Input: 10}, Stream: true}.Body()))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+chatKey)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	require.Equal(t, http.StatusOK, response.StatusCode)
	return d, response.Body, finished
}

func TestStopFailsReadinessThenLetsAStreamFinish(t *testing.T) {
	d, body, finish := openStream(t, "1m")
	code, _ := d.get("/readyz")
	require.Equal(t, http.StatusOK, code)

	d.stop()
	d.awaitUnready()
	code, _ = d.get("/healthz")
	assert.Equal(t, http.StatusOK, code)

	close(finish)
	text, err := io.ReadAll(body)
	require.NoError(t, err)
	assert.Contains(t, string(text), "[DONE]")
	require.NoError(t, d.wait())
	assert.NotContains(t, d.log.String(), "drain_timeout")
	assert.NotContains(t, d.log.String(), chatKey)
}

func TestDrainTimeoutCutsAStreamThatNeverEnds(t *testing.T) {
	d, body, _ := openStream(t, "50ms")
	d.stop()
	require.NoError(t, d.wait())
	text, _ := io.ReadAll(body)
	assert.NotContains(t, string(text), "[DONE]")
	assert.Contains(t, d.log.String(), "requests were cut off")
}

func TestStopWaitsForAnotherGatewayToSettle(t *testing.T) {
	d := start(t, policyFile(t, chatPolicy("unlimited")))
	gateway, reservation := d.gateway(), d.admit().Reservation
	settle := func(reservation string) {
		response, err := gateway.Settle(t.Context(), &weirv1.SettleRequest{Reservation: reservation})
		require.NoError(t, err)
		require.True(t, response.Settled)
	}

	d.stop()
	for {
		late, err := gateway.Admit(t.Context(), &weirv1.AdmitRequest{Key: chatKey})
		if err != nil {
			require.Equal(t, codes.Unavailable, status.Code(err))
			break
		}
		settle(late.Reservation)
	}
	settle(reservation)
	require.NoError(t, d.wait())
	assert.NotContains(t, d.log.String(), "never settled")
	assert.ErrorIs(t, d.Reload(), errStopping)
}
