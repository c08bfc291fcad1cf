package rigtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/need"
	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/rig"
)

// One process does all the work, so that killing it leaves no worker, and its CPU time is nginx's.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 8192; }
http {
	access_log off;
	keepalive_requests 1000000;
	client_body_temp_path .;
	proxy_temp_path .;
	fastcgi_temp_path .;
	uwsgi_temp_path .;
	scgi_temp_path .;
	%s
	server {
		listen [::]:%d ipv6only=off backlog=4096 %s;
		%s
	}
}
`

// StartNginx runs nginx at Port on the server host, with directives for its http and server blocks.
func (s *Site) StartNginx(http, server string) *netns.Process {
	s.t.Helper()
	security := ""
	if s.clientTLS != nil {
		security = fmt.Sprintf("ssl; ssl_protocols TLSv1.3; ssl_certificate %q; ssl_certificate_key %q", s.identity.CertFile, s.identity.KeyFile)
	}
	dir := s.t.TempDir()
	config := filepath.Join(dir, "nginx.conf")
	require.NoError(s.t, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, http, Port, security, server), 0o600))

	var log strings.Builder
	cmd := exec.Command(need.Program(s.t, "nginx"), "-p", dir, "-c", config, "-e", "stderr")
	cmd.Stderr = &log
	nginx, err := s.Server.Start(cmd)
	require.NoError(s.t, err)
	s.t.Cleanup(nginx.Kill)
	err = rig.AwaitReady(s.t.Context(), nginx, func(ctx context.Context) error {
		conn, err := s.Server.DialContext(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", Port))
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		s.t.Fatalf("start nginx: %v\n%s", err, &log)
	}
	return nginx
}
