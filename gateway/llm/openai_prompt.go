package llm

import "github.com/weir/weir/gateway/llm/jsonscan"

// readMessages counts all but the attachments as text. The JSON around each message stands in for
// the tokens that a chat template adds.
func (r *openAIRequest) readMessages() {
	start := r.Size()
	r.chat = true
	messages := r.eachMember(func(key []byte) {
		if string(key) == "content" {
			r.eachMember(r.readPart)
		} else {
			r.Skip()
		}
	})
	r.pieces += messages
	r.text += r.Size() - start
}

// readPart reads one member of one part of a message's content.
func (r *openAIRequest) readPart(key []byte) {
	var attachment medium
	switch string(key) {
	case "image_url", "image_embeds":
		attachment = image
	case "input_audio":
		attachment = audio
	case "audio_url":
		attachment = linkedAudio
	case "video_url":
		attachment = video
	case "file":
		attachment = file
	default:
		r.Skip()
		return
	}
	if !r.null() {
		r.setAside(attachment, r.measure())
	}
}

// eachMember has read take the value of each member of each object in an array. It skips whatever
// has another shape, and returns the array's length.
func (f *fields) eachMember(read func(key []byte)) (length int) {
	if f.Peek() != jsonscan.Array {
		f.Skip()
		return 0
	}
	for more := f.Array(); more; more = f.NextElement() {
		length++
		if f.Peek() != jsonscan.Object {
			f.Skip()
			continue
		}
		for more := f.Object(); more; more = f.NextMember() {
			read(f.Key())
		}
	}
	return length
}

// readPrompts reads a text, a list of token ids, or a list of either, and returns how many
// prompts that is.
func (r *bodyReader) readPrompts() (prompts int) {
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
func (r *bodyReader) readPiece() {
	switch r.Peek() {
	case jsonscan.Number:
		r.Skip()
		r.ids++
	case jsonscan.String:
		r.text += r.measure() - len(`""`)
		r.pieces++
	case jsonscan.Array:
		r.pieces++
		for more := r.Array(); more; more = r.NextElement() {
			r.readPiece()
		}
	default:
		r.text += r.measure()
	}
}

// readEmbeddedPrompts reads vLLM's prompts as base64 tensors, which it runs beside any others.
func (r *openAIRequest) readEmbeddedPrompts() {
	if r.Peek() != jsonscan.Array {
		r.attach(tensor, r.measure())
		r.prompts++
		return
	}
	for more := r.Array(); more; more = r.NextElement() {
		r.readEmbeddedPrompts()
	}
}
