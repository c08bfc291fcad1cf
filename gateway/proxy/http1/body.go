package http1

import (
	"bufio"
	"errors"
	"io"
	"net/http/httputil"
	"strconv"
)

// LastChunk ends a chunked body.
const LastChunk = "0\r\n\r\n"

// Body reads the body of one message, and nothing after it.
type Body struct {
	from   *bufio.Reader
	left   int64 // bytes, Chunked or Unsized
	chunks io.Reader
}

// NewBody returns the body that follows a head with this Length.
func NewBody(from *bufio.Reader, length int64) Body {
	b := Body{from: from, left: length}
	if length == Chunked {
		b.chunks = httputil.NewChunkedReader(from)
	}
	return b
}

// Done reports whether the whole body has been read.
func (b *Body) Done() bool { return b.left == 0 }

// Read returns io.EOF together with the last bytes where it can, and io.ErrUnexpectedEOF for a
// body that was cut short.
func (b *Body) Read(p []byte) (int, error) {
	switch b.left {
	case 0:
		return 0, io.EOF
	case Unsized:
		return b.from.Read(p)
	case Chunked:
		return b.readChunks(p)
	}
	n, err := b.from.Read(p[:min(int64(len(p)), b.left)])
	if b.left -= int64(n); b.left == 0 {
		return n, io.EOF
	}
	return n, unexpected(err)
}

// Ended says what an error of the underlying reader means for the body: only an Unsized one
// may end with its connection.
func (b *Body) Ended(err error) error {
	if b.left == Unsized {
		return err
	}
	return unexpected(err)
}

func (b *Body) readChunks(p []byte) (int, error) {
	n, err := b.chunks.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	var trailers [len(crlf)]byte // nearly always none; they are dropped
	if _, err := appendBlock(trailers[:0], b.from); err != nil {
		return n, unexpected(err)
	}
	b.left = 0
	return n, io.EOF
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// AppendChunk appends data as one chunk, or nothing if there is no data.
func AppendChunk(to, data []byte) []byte {
	if len(data) == 0 {
		return to
	}
	to = append(strconv.AppendInt(to, int64(len(data)), 16), crlf...)
	return append(append(to, data...), crlf...)
}

// AppendFraming appends the field that announces a Length, if there is one, and ends the head.
func AppendFraming(to []byte, length int64) []byte {
	switch length {
	case Unsized:
	case Chunked:
		to = AppendField(to, "Transfer-Encoding", "chunked")
	default:
		to = append(strconv.AppendInt(append(to, "Content-Length: "...), length, 10), crlf...)
	}
	return append(to, crlf...)
}
