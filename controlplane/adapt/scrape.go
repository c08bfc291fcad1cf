package adapt

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
)

const (
	maxPage   = 4 << 20
	maxHeader = 64 << 10
	// scrapeTimeout ends a round before the next is due.
	scrapeTimeout = Interval * 4 / 5
)

// Scraper reads servers' Prometheus pages. It is safe for concurrent use.
type Scraper struct{ client http.Client }

// NewScraper returns a Scraper that connects only to the addresses that it is given: it uses no
// proxy, and follows no redirect.
func NewScraper() *Scraper {
	return &Scraper{http.Client{
		Transport:     &http.Transport{MaxResponseHeaderBytes: maxHeader, IdleConnTimeout: 10 * Interval},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       scrapeTimeout,
	}}
}

// Close ends the connections that are kept between rounds.
func (s *Scraper) Close() { s.client.CloseIdleConnections() }

// Scrape reads the pages at once, and returns an error or nil for each. A page that fails counts as
// an idle server, so that losing it never raises the mean. If all fail, ok is false.
func (s *Scraper) Scrape(ctx context.Context, addresses []*url.URL) (load Load, ok bool, errs []error) {
	pages, errs := make([]page, len(addresses)), make([]error, len(addresses))
	var reading sync.WaitGroup
	for i, address := range addresses {
		reading.Go(func() { pages[i], errs[i] = s.read(ctx, address) })
	}
	reading.Wait()
	return meanLoad(pages), slices.Contains(errs, nil), errs
}

func (s *Scraper) read(ctx context.Context, address *url.URL) (page, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return page{}, err
	}
	request.Header.Set("Accept", "text/plain; version=0.0.4")
	response, err := s.client.Do(request)
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page{}, fmt.Errorf("the answer has status %d, not 200", response.StatusCode)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxPage+1))
	if err != nil {
		return page{}, err
	}
	if len(text) > maxPage {
		return page{}, fmt.Errorf("the page is larger than %d MiB", maxPage>>20)
	}
	return parsePage(text)
}
