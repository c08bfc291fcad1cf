package proxy

import (
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/weir/weir/gateway/proxy/buffer"
	"github.com/weir/weir/gateway/proxy/http1"
)

// watchAfter is how long a request runs before a goroutine starts to watch for its client's
// hang-up. Quick requests never pay for one.
const watchAfter = 50 * time.Millisecond

// h1Client is the client of an HTTP/1.1 connection, one request after another.
type h1Client struct {
	*conn
	head     http1.Request
	body     http1.Body
	answer   h1Answer
	watcher  *time.Timer
	watching bool
	watched  chan struct{}
}

// h1Answer is how far the current request has come.
type h1Answer struct {
	owesContinue bool
	unsent       *buffer.Buffer // the head, which leaves with the first of the body
	chunked      bool
	last         bool // on this connection
	whole        bool
}

func serveH1(c *conn) {
	h := &h1Client{conn: c, watched: make(chan struct{}, 1)}
	for {
		h.serveRequest()
		switch {
		case !h.answer.whole:
			return
		case h.answer.last:
			c.linger()
			return
		case c.awaitRequest(c.server.limits.idle) != nil:
			return
		}
	}
}

func (h *h1Client) serveRequest() {
	x := newExchange(h.ctx, h.conn, h)
	defer x.free()
	h.answer = h1Answer{}
	_ = h.socket.SetReadDeadline(time.Now().Add(h.readTimeout()))
	if err := h.head.Read(h.reader); err != nil {
		h.disconnect()
		x.reject(unreadable(err))
		return
	}
	h.answer.last = h.head.Close
	h.answer.owesContinue = !h.head.Old && h.head.Fields.Lists("expect", "100-continue")
	h.body = http1.NewBody(h.reader, h.head.Length)
	h.watchOnceRead()
	defer h.unwatch()
	x.serve(request{method: h.head.Method, target: h.head.Target, fields: h.head.Fields, length: h.head.Length})
}

func (h *h1Client) Read(p []byte) (int, error) {
	if h.answer.owesContinue {
		h.answer.owesContinue = false
		if err := h.write([]byte("HTTP/1.1 100 Continue\r\n\r\n")); err != nil {
			return 0, err
		}
	}
	n, err := h.body.Read(p)
	h.watchOnceRead()
	return n, err
}

// watchOnceRead plans the watch for a hang-up, as soon as the request has no more use for the reader.
func (h *h1Client) watchOnceRead() {
	if h.watching || !h.body.Done() {
		return
	}
	h.watching = true
	_ = h.socket.SetReadDeadline(time.Time{})
	if h.watcher == nil {
		h.watcher = time.AfterFunc(watchAfter, h.watch)
	} else {
		h.watcher.Reset(watchAfter)
	}
}

// watch reads ahead, without consuming, until the client goes or unwatch interrupts it. Behind a
// buffer full of pipelined requests it cannot see a hang-up, and leaves that to the next write.
func (h *h1Client) watch() {
	if _, err := h.reader.Peek(h.reader.Size()); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		h.close()
	}
	h.watched <- struct{}{}
}

func (h *h1Client) unwatch() {
	if h.watching && !h.watcher.Stop() {
		_ = h.socket.SetReadDeadline(time.Unix(1, 0))
		<-h.watched
	}
	h.watching = false
}

func (h *h1Client) disconnect() { h.answer.last = true }

func (h *h1Client) begin(status int, header []byte, length int64) {
	a := &h.answer
	a.last = a.last || !h.body.Done() || h.server.draining.Err() != nil
	switch {
	case http1.Bodiless(status):
		length = http1.Unsized
	case length < 0 && h.head.Old:
		length = http1.Unsized
		h.setLinger(0) // Without chunks, a client would take any close for the end.
	case length < 0:
		length, a.chunked = http1.Chunked, true
	}
	a.unsent = buffer.Get(scratchSize)
	head := strconv.AppendInt(append(a.unsent.Bytes, "HTTP/1.1 "...), int64(status), 10)
	head = append(append(append(head, ' '), http.StatusText(status)...), "\r\n"...)
	head = append(head, header...)
	if a.last {
		head = http1.AppendField(head, "Connection", "close")
	}
	a.unsent.Bytes = http1.AppendFraming(head, length)
}

func (h *h1Client) send(data []byte, end bool) error {
	a := &h.answer
	out := a.unsent
	if a.unsent = nil; out == nil {
		out = buffer.Get(scratchSize)
	}
	defer out.Free()
	switch {
	case string(h.head.Method) == http.MethodHead:
	case a.chunked && end:
		out.Bytes = append(http1.AppendChunk(out.Bytes, data), http1.LastChunk...)
	case a.chunked:
		out.Bytes = http1.AppendChunk(out.Bytes, data)
	default:
		out.Bytes = append(out.Bytes, data...)
	}
	err := h.write(out.Bytes)
	if a.whole = end && err == nil; a.whole && h.head.Old {
		h.setLinger(-1)
	}
	return err
}

func (h *h1Client) write(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	_ = h.socket.SetWriteDeadline(time.Now().Add(h.server.limits.stall))
	_, err := h.stream.Write(data)
	return err
}

// setLinger with zero makes a close a reset, and with -1 restores the usual close.
func (h *h1Client) setLinger(seconds int) {
	if tcp, ok := h.socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(seconds)
	}
}
