// Package http1 reads and writes the framing of HTTP/1.1 (RFC 9112) without allocating.
//
// It is strict where the RFC allows leniency: a bare LF, a folded line, or two ways to find the end
// of a body are errors, since a neighbouring server might read them differently.
package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
)

// MaxHead is the most bytes that a start line and its fields may take.
const MaxHead = 32 << 10

// maxFields keeps a head of tiny fields from costing many times its size.
const maxFields = 200

// SyntaxError says what is wrong with a message. It never quotes the message, which may hold a key.
type SyntaxError string

func (e SyntaxError) Error() string { return string(e) }

// ErrHeadTooLarge is the error for a head that passes MaxHead, or has more than 200 fields.
const ErrHeadTooLarge = SyntaxError("the headers pass 32 KiB or 200 fields")

// The values of Head.Length that are no count of bytes.
const (
	Chunked = -1
	Unsized = -2 // neither Content-Length nor Transfer-Encoding
)

// Head is what requests and responses have in common. Its slices last until the next Read.
type Head struct {
	Fields Fields
	// Length is the size of the body, Chunked or Unsized.
	Length int64
	// Old says that the peer speaks HTTP/1.0.
	Old bool
	// Close says that no message will follow this one.
	Close bool

	text []byte
}

// Request is the head of a request. Its Length is never Unsized.
type Request struct {
	Head
	Method, Target []byte
}

// Read replaces r with the next request's head.
func (r *Request) Read(from *bufio.Reader) error {
	r.Method, r.Target = nil, nil
	line, err := r.read(from)
	if err != nil {
		return err
	}
	var version []byte
	r.Method, line, _ = bytes.Cut(line, []byte(" "))
	r.Target, version, _ = bytes.Cut(line, []byte(" "))
	if !isToken(r.Method) || !ValidTarget(r.Target) {
		return SyntaxError("the request line is malformed")
	}
	if err := r.frame(version); err != nil {
		return err
	}
	if !r.Old && r.Fields.Count("host") != 1 {
		return SyntaxError("a request needs exactly one Host header")
	}
	if r.Length == Unsized {
		r.Length = 0
	}
	return nil
}

// Response is the head of a response.
type Response struct {
	Head
	Status int
}

// Read replaces r with the next response's head. The request must not have been a HEAD.
func (r *Response) Read(from *bufio.Reader) error {
	line, err := r.read(from)
	if err != nil {
		return err
	}
	version, line, _ := bytes.Cut(line, []byte(" "))
	code, _, _ := bytes.Cut(line, []byte(" "))
	status, err := strconv.ParseUint(string(code), 10, 16)
	if err != nil || len(code) != 3 || status < 100 {
		return SyntaxError("the status line is malformed")
	}
	r.Status = int(status)
	if err := r.frame(version); err != nil {
		return err
	}
	if Bodiless(r.Status) {
		r.Length = 0
	}
	r.Close = r.Close || r.Length == Unsized
	return nil
}

// Bodiless reports whether a response with this status never has a body.
func Bodiless(status int) bool { return status < 200 || status == 204 || status == 304 }

// read fills in the fields, and returns the start line.
func (h *Head) read(from *bufio.Reader) (start []byte, err error) {
	h.Fields = h.Fields[:0]
	if h.text, err = appendBlock(h.text[:0], from); err == nil && len(h.text) == 0 {
		// Some clients end a body with a line break that they don't count.
		h.text, err = appendBlock(h.text, from)
	}
	if err != nil {
		return nil, err
	}
	start, rest := cutLine(h.text)
	for len(rest) > 0 {
		var line []byte
		line, rest = cutLine(rest)
		name, value, found := bytes.Cut(line, []byte(":"))
		if !found || !isToken(name) || !isText(value) {
			return nil, SyntaxError("a header line is malformed")
		}
		if len(h.Fields) == maxFields {
			return nil, ErrHeadTooLarge
		}
		h.Fields = append(h.Fields, Field{name, trimSpace(value)})
	}
	return start, nil
}

// frame works out where the message ends, and whether another may follow.
func (h *Head) frame(version []byte) error {
	h.Old = string(version) == "HTTP/1.0"
	if !h.Old && string(version) != "HTTP/1.1" {
		return SyntaxError("the protocol is neither HTTP/1.1 nor HTTP/1.0")
	}
	h.Close = h.Old || h.Fields.Lists("connection", "close")
	h.Length = Unsized
	for _, f := range h.Fields {
		sized, coded := f.Is("content-length"), f.Is("transfer-encoding")
		switch {
		case !sized && !coded:
		case h.Length != Unsized:
			return SyntaxError("the body has more than one Content-Length or Transfer-Encoding")
		case sized:
			length, err := strconv.ParseUint(string(f.Value), 10, 63)
			if err != nil {
				return SyntaxError("Content-Length is not a number")
			}
			h.Length = int64(length)
		case h.Old || !EqualFold(f.Value, "chunked"):
			return SyntaxError("the only Transfer-Encoding is chunked, in HTTP/1.1")
		default:
			h.Length = Chunked
		}
	}
	return nil
}

// appendBlock appends lines up to an empty one, which it consumes and leaves out.
func appendBlock(text []byte, from *bufio.Reader) ([]byte, error) {
	for lineStart := len(text); ; {
		part, err := from.ReadSlice('\n')
		if len(text)+len(part) > MaxHead {
			return text, ErrHeadTooLarge
		}
		text = append(text, part...)
		switch line := text[lineStart:]; {
		case err == nil && string(line) == crlf:
			return text[:lineStart], nil
		case err == nil && bytes.HasSuffix(line, []byte(crlf)):
			lineStart = len(text)
		case err == nil:
			return text, SyntaxError("a line does not end in CRLF")
		case errors.Is(err, io.EOF) && len(text) > 0:
			return text, io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return text, err
		}
	}
}

// cutLine splits what appendBlock read after its first line.
func cutLine(text []byte) (line, rest []byte) {
	end := bytes.IndexByte(text, '\n')
	if end < 0 {
		return nil, nil
	}
	return text[:end-1], text[end+1:]
}
