package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxProblems = 20
	maxShown    = 80 // characters of the user's text in a message
)

// problem is one mistake in the file.
type problem struct {
	line int
	text string
}

// failf records a mistake in a field. The message gives the cause, a semicolon, and the fix.
func (r *reader) failf(f field, format string, args ...any) {
	if !r.gaveUp() {
		r.problems = append(r.problems, problem{f.line, show(f.key) + ": " + fmt.Sprintf(format, args...)})
	}
}

func (r *reader) gaveUp() bool { return len(r.problems) > maxProblems }

// err returns the mistakes, one to a line, in the file's order.
func (r *reader) err(path string) error {
	found := slices.Clone(r.problems[:min(len(r.problems), maxProblems)])
	slices.SortStableFunc(found, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	// A mistake under an anchor is met again at each alias.
	for _, p := range slices.Compact(found) {
		errs = append(errs, fmt.Errorf("%s:%d: %s", path, p.line, p.text))
	}
	if r.gaveUp() {
		errs = append(errs, fmt.Errorf("%s: there are more mistakes; mend these and check again", path))
	}
	return errors.Join(errs...)
}

// credential matches what may be a key pasted in the wrong place: a known prefix, a password in a URL,
// or a long run of letters and digits.
var credential = regexp.MustCompile(`\b(sk-|` + keyPrefix + `)[\w-]{6,}|[^\s/]*:[^\s/]*@|[A-Za-z0-9]{24,}`)

// show makes the user's text safe for a message: short, printable, and free of credentials.
func show(text string) string {
	text = credential.ReplaceAllString(text[:min(len(text), maxSecretBytes)], "[hidden]")
	if short := fmt.Sprintf("%.*s", maxShown, text); short != text {
		text = short + "..."
	}
	if quoted := strconv.Quote(text); text == "" || quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}

// suggest returns the fix for a word that is none of the known ones.
func suggest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), maxShown)])
	best, bestDistance := "", len(word)/3+2
	for _, name := range known {
		if d := editDistance(word, strings.ToLower(name)); d < bestDistance {
			best, bestDistance = name, d
		}
	}
	if best != "" {
		return "did you mean " + show(best) + "?"
	}
	var choices []string
	for _, name := range known[:min(len(known), maxSettings)] {
		choices = append(choices, show(name))
	}
	return "choose from " + strings.Join(choices, ", ")
}

// editDistance is Levenshtein's.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
