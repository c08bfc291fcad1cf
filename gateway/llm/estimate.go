package llm

import "github.com/weir/weir/controlplane/quota"

// bytesPerToken is of UTF-8, not of characters, which makes it serve for every script: about four
// Latin letters to a token, two Cyrillic ones, or little more than one Chinese character.
const bytesPerToken = 4

// textTokens estimates the tokens in size bytes of text.
func textTokens(size int) quota.Tokens {
	return quota.Tokens((size + bytesPerToken - 1) / bytesPerToken)
}

// medium is a kind of attachment. Its tokens depend on the model and on what it decodes to, so
// these are round figures for common cases; settling corrects them.
type medium struct {
	// least is also the figure for an attachment that is given by URL or id.
	least quota.Tokens
	// bytesPerToken is of base64. It is zero where size says nothing.
	bytesPerToken int
}

var (
	image = medium{least: 1024} // Servers scale a picture down to a fixed number of tiles.
	audio = medium{least: 256, bytesPerToken: 1024}
	video = medium{least: 4096, bytesPerToken: 1024}
	file  = medium{least: 1024, bytesPerToken: 128}
)

func (m medium) tokens(size int) quota.Tokens {
	if m.bytesPerToken == 0 {
		return m.least
	}
	return max(m.least, quota.Tokens(size/m.bytesPerToken))
}

// output is what a model was seen to generate, for when the server reports no usage.
type output struct {
	// events counts those that carried text. Each has at least one token, and usually just one.
	events int
	size   int
}

// tokens allows each event a little more text than the usual token has before it assumes that the
// server bundles them, since the count of events is exact when it does not.
func (o output) tokens() quota.Tokens {
	return max(quota.Tokens(o.events), textTokens(o.size-2*o.events))
}
