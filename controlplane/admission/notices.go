package admission

import (
	"context"
	"log/slog"
)

// maxNotices bounds the log lines that wait between two rounds of upkeep. Status has the rest.
const maxNotices = 100

// notice is a log line that waits for the lock to be let go, as writing it may block.
type notice struct {
	message string
	attrs   []slog.Attr
}

func (g *Gate) log(message string, t *tenant, attrs ...slog.Attr) {
	if len(g.notices) < maxNotices {
		who := []slog.Attr{slog.String("tenant", t.name), slog.String("owner", t.policy.Owner)}
		g.notices = append(g.notices, notice{message, append(who, attrs...)})
	}
}

func (g *Gate) writeNotices() {
	g.mu.Lock()
	notices := g.notices
	g.notices = nil
	g.mu.Unlock()
	for _, n := range notices {
		g.logger.LogAttrs(context.Background(), slog.LevelWarn, n.message, n.attrs...)
	}
}
