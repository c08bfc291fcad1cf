package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// A word is eight bytes of text, tested at once. A test leaves its answer for each byte in that
// byte's top bit.
const (
	wordSize = 8
	eachByte = 0x0101010101010101
	topBits  = 0x80 * eachByte
	lowBits  = 0x7f * eachByte
)

// Text reads a string, and returns what is between its quotes, with the escapes as written.
func (s *Scanner) Text() []byte {
	if !s.accept('"') {
		s.fail(s.pos, "expected a string")
		return nil
	}
	start := s.pos
	end := passPlain(s.data, start)
	if end == len(s.data) || s.data[end] != '"' {
		if end = s.passRest(end); s.Failed() {
			return nil
		}
	}
	s.pos = end + 1
	return s.data[start:end]
}

// passPlain passes whole words of printable ASCII, and stops at a quote or a backslash.
// Most keys, and base64, need nothing more.
func passPlain(data []byte, i int) int {
	for ; i+wordSize <= len(data); i += wordSize {
		w := binary.LittleEndian.Uint64(data[i : i+wordSize])
		// Flipping bit 1 moves the quote next to the control characters, so one test finds both.
		// A borrow can only mark a byte that follows a rightly marked one.
		stop := ((w ^ 2*eachByte) - '!'*eachByte) | ((w ^ '\\'*eachByte) - eachByte) | w
		if stop &= topBits; stop != 0 {
			return i + bits.TrailingZeros64(stop)/8
		}
	}
	return i
}

// passRest reads a string from i, which is not inside a character, and returns its quote's offset.
func (s *Scanner) passRest(i int) int {
	data, start := s.data, i
	var seen uint64
	for {
		i, seen = passProse(data, i, seen)
		switch {
		case i == len(data):
			s.fail(i, "unfinished string")
			return i
		case data[i] == '"':
			if seen&topBits != 0 && !utf8.Valid(data[start:i]) {
				s.fail(start, "invalid UTF-8 in the string")
			}
			return i
		case data[i] == '\\':
			i = s.passEscapes(i)
		case data[i] < ' ':
			s.fail(i, "unescaped control character")
			return i
		default:
			seen |= uint64(data[i])
			i++
		}
	}
}

// passProse passes whole words of any text, with the escapes \n, \t and \". Prose and code have
// one every few words, so a branch for each would be mispredicted and cost more than all the rest.
// It never stops inside an escape, and adds the words that it looked at to seen.
func passProse(data []byte, i int, seen uint64) (int, uint64) {
	var carry uint64 // The top bit of the first byte, if a backslash ended the word before.
	for ; i+wordSize <= len(data); i += wordSize {
		w := binary.LittleEndian.Uint64(data[i : i+wordSize])
		seen |= w
		low := w & lowBits
		notQuote := differs(low, '"')
		backslash := ^(differs(low, '\\') | w) & topBits
		escaped := backslash<<8 | carry
		ordinary := (low+(0x80-' ')*eachByte)&notQuote | w
		rare := notQuote&differs(low, 'n')&differs(low, 't') | w
		if stop := escaped&rare | topBits&^(escaped|ordinary); stop != 0 {
			if first := stop & -stop; first&escaped != 0 {
				i-- // Back to its backslash.
			}
			return i + bits.TrailingZeros64(stop)/8, seen
		}
		carry = backslash >> 56
	}
	return i - int(carry>>7), seen
}

// differs marks the bytes that are not c, in a word whose top bits are clear.
func differs(low uint64, c byte) uint64 { return (low ^ uint64(c)*eachByte) + lowBits }

// passEscapes reads a run of escapes, and returns the offset after it.
func (s *Scanner) passEscapes(i int) int {
	data := s.data
	for i < len(data) && data[i] == '\\' {
		rest := data[i:]
		if len(rest) >= len(`\n`) && shortEscapes[rest[1]] {
			i += len(`\n`)
			continue
		}
		unit := rune(-1)
		if len(rest) >= len(`\u0000`) && rest[1] == 'u' {
			unit = hex[rest[2]]<<12 | hex[rest[3]]<<8 | hex[rest[4]]<<4 | hex[rest[5]]
		}
		if unit < 0 {
			s.fail(i, "invalid escape")
			return len(data)
		}
		size := utf8.RuneLen(unit)
		if size < 0 {
			size = utf8.UTFMax / 2 // Half of a surrogate pair.
		}
		s.slack += len(`\u0000`) - size
		i += len(`\u0000`)
	}
	return i
}

var shortEscapes = [256]bool{'"': true, '\\': true, '/': true, 'b': true, 'f': true, 'n': true, 'r': true, 't': true}

// hex has each digit's value, and -1 for any other byte.
var hex = func() (hex [256]rune) {
	for c := range hex {
		hex[c] = -1
	}
	for value := range rune(16) {
		hex["0123456789abcdef"[value]], hex["0123456789ABCDEF"[value]] = value, value
	}
	return hex
}()
