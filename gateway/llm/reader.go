package llm

import "github.com/weir/weir/controlplane/quota"

// Reader finds the usage in an answer as it passes. Reuse one to avoid allocation.
type Reader struct{ input quota.Tokens }

// Reset starts on the answer to req, of which it keeps nothing. streamed says that the answer's
// type is text/event-stream. The answer must not be compressed.
func (r *Reader) Reset(req *Request, streamed bool) { r.input = req.Input }

// Feed reads the next bytes of the answer, and appends to dst what the client should get now.
// dst must not overlap chunk.
func (r *Reader) Feed(dst, chunk []byte) []byte { return append(dst, chunk...) }

// Observe is Feed without the copy, for an answer that is not streamed: those are never changed.
func (r *Reader) Observe(chunk []byte) {}

// Finish ends the answer, and appends whatever was still held back.
func (r *Reader) Finish(dst []byte) []byte { return dst }

// Usage returns what the server reported, or else an estimate of the input and the output so far.
func (r *Reader) Usage() (usage quota.Usage, reported bool) {
	return quota.Usage{Input: r.input}, false
}
