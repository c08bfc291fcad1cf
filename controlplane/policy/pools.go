package policy

import (
	"errors"
	"fmt"
	"net/url"
)

var poolSection = section[Pool]{
	{key: "url", read: func(r *reader, f field, p *Pool) { set(r, f, &p.URL, parseURL) }},
	{key: "key", read: func(r *reader, f field, p *Pool) { set(r, f, &p.Key, r.parseSecret) }},
	{key: "models"},
	{key: "limits"},
	{key: "headroom"},
	{key: "sharing"},
	{key: "preempt"},
	{key: "adaptive"},
	{key: "dedicated"},
	{key: "fallback"},
}

func (r *reader) readPools(f field, p *Policy) {
	r.entries(f, func(entry field) {
		pool := &Pool{Name: r.name(entry), Models: Models{{Name: "*"}}}
		before := len(r.problems)
		poolSection.read(r, entry, pool)
		if pool.URL == nil && p.Proxy != nil && len(r.problems) == before {
			r.failf(entry, "has no url for the proxy to send to; add `url: http://127.0.0.1:8000`")
		}
		r.pools[pool.Name] = pool
		p.Pools = append(p.Pools, pool)
	})
}

func (r *reader) parsePoolName(name string) (*Pool, error) {
	if pool, ok := r.pools[name]; ok {
		return pool, nil
	}
	if len(r.pools) == 0 {
		return nil, fmt.Errorf("%s is not a pool; add it under the policy's `pools`", show(name))
	}
	var names []string
	for _, pool := range r.policy.Pools {
		names = append(names, show(pool.Name))
	}
	return nil, fmt.Errorf("%s is not a pool; %s", show(name), suggest(name, names))
}

// parseURL never repeats the text, which may hold a credential.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("is not an http or https URL; write it like http://127.0.0.1:8000")
	case u.User != nil:
		return nil, errors.New("holds a credential; move it to the pool's `key`")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("has a query or a fragment; end it at the path, to which the request's is appended")
	}
	if u.Port() != "" {
		if _, err := parsePort(u.Port()); err != nil {
			return nil, err
		}
	}
	return u, nil
}
