package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// plainPath matches a path that every server reads alike: it has no escape, no parameter, no empty
// segment, and no dots that a server might resolve or trim.
var plainPath = regexp.MustCompile(`^/((\.?[\w:@+=~-])+/)*(\.?[\w:@+=~-])*$`)

// LetsThrough reports whether unmetered lists a path, which is as sent and without its query.
func (p *Policy) LetsThrough(path string) bool {
	return slices.ContainsFunc(p.Unmetered, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return path == pattern || isPrefix && strings.HasPrefix(path, prefix)
	}) && plainPath.MatchString(path)
}

func parseUnmetered(text string) (string, error) {
	if !plainPath.MatchString(strings.TrimSuffix(text, "*")) {
		return "", errors.New("must be a plain path, with no query, escape or .., and * only at its end; write /api/version or /v1/audio/*")
	}
	return text, nil
}
