package proxy

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/gateway/llm"
	"github.com/weir/weir/gateway/proxy/http1"
)

var (
	// hopByHop describe one connection, or a message's framing on it.
	hopByHop = []string{
		"connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization",
		"te", "trailer", "transfer-encoding", "upgrade", "http2-settings", "content-length",
	}
	// notSentUpstream are those that weir writes itself, or that would let a tenant steer the
	// upstream around what weir admitted.
	notSentUpstream = append([]string{
		"host", "expect", "accept-encoding", "content-type", "content-encoding", "cookie",
		"x-http-method-override", "x-original-url", "x-rewrite-url", llm.PriorityHeader,
	}, llm.KeyHeaders[:]...)
	// notSentBack are about the upstream's host and account, not weir's.
	notSentBack = []string{"alt-svc", "set-cookie", "strict-transport-security", llm.CapacityHeader, llm.DowngradedHeader}

	forwardingHeaders = []string{"forwarded", "x-forwarded-for", "x-real-ip", "via"}
)

// appendRequestHead appends the head of the request for a pool. length is the size of the JSON
// body, or http1.Unsized if there is no body.
func appendRequestHead(to []byte, r *request, pool *policy.Pool, length int64, customerHeader string) []byte {
	to = append(append(to, r.method...), ' ')
	to = append(append(to, strings.TrimSuffix(pool.URL.EscapedPath(), "/")...), r.target...)
	to = append(to, " HTTP/1.1\r\n"...)
	to = http1.AppendField(to, "Host", pool.URL.Host)
	to = http1.AppendField(to, "Accept-Encoding", "identity")
	if key := pool.Key.Reveal(); key != "" {
		to = append(append(append(to, "Authorization: Bearer "...), key...), "\r\n"...)
	}
	if length != http1.Unsized {
		// Whatever the client called it, weir read it as JSON in UTF-8, and so must the server.
		to = http1.AppendField(to, "Content-Type", "application/json")
	}
	return http1.AppendFraming(appendEndToEnd(to, r.fields, notSentUpstream, customerHeader), length)
}

// appendEndToEnd appends the fields that may cross weir: not those withheld, nor the one named.
func appendEndToEnd(to []byte, fields http1.Fields, withheld []string, named string) []byte {
	nominated := map[string]bool{} // as hop-by-hop, by Connection
	for name := range fields.Items("connection") {
		if !http1.EqualFold(name, "keep-alive") {
			nominated[strings.ToLower(string(name))] = true
		}
	}
	for _, f := range fields {
		if oneOf(f, hopByHop) || oneOf(f, withheld) || f.Is(named) || llm.AccountHeader(f.Name) {
			continue
		}
		if len(nominated) == 0 || !nominated[strings.ToLower(string(f.Name))] {
			to = http1.AppendField(to, f.Name, f.Value)
		}
	}
	return to
}

// forwarding reports whether a field shows that the request came through another proxy.
func forwarding(f http1.Field) bool { return oneOf(f, forwardingHeaders) }

// statedPriority returns the lowest priority that a request states, or zero if it states none.
func statedPriority(fields http1.Fields) (lowest policy.Priority, known bool) {
	for name := range fields.Items(llm.PriorityHeader) {
		priority := policy.PriorityNamed(string(name))
		if priority == 0 {
			return 0, false
		}
		lowest = min(cmp.Or(lowest, priority), priority)
	}
	return lowest, true
}

// encoded reports whether a body is compressed.
func encoded(fields http1.Fields) bool {
	for _, f := range fields {
		if f.Is("content-encoding") && len(f.Value) > 0 && !http1.EqualFold(f.Value, "identity") {
			return true
		}
	}
	return false
}

func isEventStream(fields http1.Fields) bool {
	kind, _, _ := bytes.Cut(fields.Get("content-type"), []byte(";"))
	return http1.EqualFold(bytes.TrimSpace(kind), "text/event-stream")
}

func oneOf(f http1.Field, names []string) bool {
	for _, name := range names {
		if f.Is(name) {
			return true
		}
	}
	return false
}
