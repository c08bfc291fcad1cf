package quota

const (
	// leastExpectedOutput is reserved even for a tenant whose answers have all been short.
	leastExpectedOutput Tokens = 1024
	// outputBlock is the number of answers whose third longest is their 95th percentile.
	outputBlock = 60
	// cacheMemory is the weight that past prompts keep with each new one.
	cacheMemory = 7.0 / 8
)

// habits is what a tenant's recent requests say about its next one.
type habits struct {
	longest  [3]Tokens // the longest outputs of this block, longest first
	answers  int       // how many there are in this block
	previous Tokens    // the last block's 95th percentile; zero during the first block

	cached, input float64 // decaying sums
}

// expect returns what a rate should reserve for a request.
func (h *habits) expect(req *Request) Usage {
	expected := Usage{Input: req.Input}
	if h.cached > 0 {
		expected.CacheRead = Tokens(float64(req.Input) * h.cached / h.input)
		expected.Input -= expected.CacheRead
	}
	output := max(h.usualOutput(), leastExpectedOutput)
	if req.MaxOutput > 0 {
		output = min(output, req.MaxOutput)
	}
	expected.Output = min(output*Tokens(req.Choices), MaxTokens)
	return expected
}

func (h *habits) usualOutput() Tokens {
	if h.previous == 0 {
		return h.longest[h.answers*len(h.longest)/outputBlock]
	}
	return max(h.previous, h.longest[len(h.longest)-1])
}

// learn records usage that a model server reported.
func (h *habits) learn(used Usage, choices int) {
	if input := used.FreshInput() + used.CacheRead; input > 0 {
		h.input = h.input*cacheMemory + float64(input)
		h.cached = h.cached*cacheMemory + float64(used.CacheRead)
		if h.cached < 1 {
			h.cached = 0 // Left to decay, it would become a denormal, and slow.
		}
	}
	if choices == 0 {
		return
	}
	output := used.Output / Tokens(choices)
	for i, longest := range h.longest {
		if output > longest {
			h.longest[i], output = output, longest
		}
	}
	if h.answers++; h.answers == outputBlock {
		h.previous = max(h.longest[len(h.longest)-1], 1)
		h.longest, h.answers = [3]Tokens{}, 0
	}
}
