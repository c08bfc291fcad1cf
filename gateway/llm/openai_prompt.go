package llm

import "github.com/weir/weir/gateway/llm/jsonscan"

// readMessages counts all but the attachments as text. The JSON around each message stands in for
// the tokens that a chat template adds.
func (r *openAIRequest) readMessages() {
	start := r.Size()
	r.eachMember(func(key []byte) {
		if string(key) == "content" {
			r.eachMember(r.readPart)
		} else {
			r.Skip()
		}
	})
	r.textSize += r.Size() - start
}

// readPart reads one member of one part of a message's content.
func (r *openAIRequest) readPart(key []byte) {
	var attachment medium
	switch string(key) {
	case "image_url", "image_embeds":
		attachment = image
	case "input_audio", "audio_url":
		attachment = audio
	case "video_url":
		attachment = video
	case "file":
		attachment = file
	default:
		r.Skip()
		return
	}
	if !r.null() {
		size := r.measure()
		r.tokens += attachment.tokens(size)
		r.textSize -= size // readMessages will add it.
	}
}

// eachMember has read take the value of each member of each object in an array. It skips whatever
// has another shape.
func (f *fields) eachMember(read func(key []byte)) {
	if f.Peek() != jsonscan.Array {
		f.Skip()
		return
	}
	for more := f.Array(); more; more = f.NextElement() {
		if f.Peek() != jsonscan.Object {
			f.Skip()
			continue
		}
		for more := f.Object(); more; more = f.NextMember() {
			read(f.Key())
		}
	}
}

// readPrompts reads a text, a list of token ids, or a list of either, and returns how many
// prompts that is.
func (r *openAIRequest) readPrompts() (prompts int) {
	if r.Peek() != jsonscan.Array {
		r.readPiece()
		return 1
	}
	for more := r.Array(); more; more = r.NextElement() {
		if r.Peek() != jsonscan.Number {
			prompts++
		}
		r.readPiece()
	}
	return prompts
}

// readPiece reads a token id, a text, or a list of them.
func (r *openAIRequest) readPiece() {
	switch r.Peek() {
	case jsonscan.Number:
		r.Skip()
		r.tokens++
	case jsonscan.String:
		r.textSize += r.measure() - len(`""`)
	case jsonscan.Array:
		for more := r.Array(); more; more = r.NextElement() {
			r.readPiece()
		}
	default:
		r.textSize += r.measure()
	}
}

// readEmbeddedPrompts reads vLLM's prompts as base64 tensors, which it runs beside any others.
func (r *openAIRequest) readEmbeddedPrompts() {
	if r.Peek() != jsonscan.Array {
		r.tokens += file.tokens(r.measure())
		r.prompts++
		return
	}
	for more := r.Array(); more; more = r.NextElement() {
		r.readEmbeddedPrompts()
	}
}
