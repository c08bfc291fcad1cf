package main

import (
	"context"
	"os"
	"syscall"
)

// untilStopped returns a context that ends at a signal which would otherwise kill the process.
func (e *env) untilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	stops := make(chan os.Signal, 1)
	e.notify(stops, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	ctx, stop := context.WithCancel(ctx)
	go func() {
		select {
		case <-stops:
			stop()
		case <-ctx.Done():
		}
	}()
	return ctx, stop
}
