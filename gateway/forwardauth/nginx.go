package forwardauth

import (
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/api/weirv1"
)

// Conns finds the gate's Conn for a connection that a gateway holds.
type Conns interface {
	Conn(*weirv1.Connection) *admission.Conn
}

// Nginx returns the handler for auth_request, which drops an answer's body and takes any status
// but 2xx, 401 and 403 for a failure. So a refusal is a 403, with its real status and body in headers.
//
// Only this handler reads Weir-Connection. The other gateways pass on whatever a client put there.
func (h *Handler) Nginx(conns Conns) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A web page that has pointed its own name at this listener cannot hide that name.
		if r.Host != "localhost" {
			http.Error(w, "the Host is not localhost; add `proxy_set_header Host localhost;`", http.StatusMisdirectedRequest)
			return
		}
		a := h.judge(r, statedConn(r.Header, conns))
		if a.copyHeader(w.Header()); a.status != http.StatusOK {
			w.Header().Set("Weir-Status", strconv.Itoa(a.status))
			w.Header().Set("Weir-Body", string(a.body))
			w.WriteHeader(http.StatusForbidden)
		}
	})
}

// statedConn returns nil unless the header has a TCP connection. nginx may listen on a unix socket.
func statedConn(header http.Header, conns Conns) *admission.Conn {
	var (
		client, clientPort, server, serverPort string
		serial                                 uint64
	)
	if _, err := fmt.Sscan(header.Get("Weir-Connection"), &client, &clientPort, &server, &serverPort, &serial); err != nil {
		return nil
	}
	return conns.Conn(&weirv1.Connection{
		Client: net.JoinHostPort(client, clientPort), Server: net.JoinHostPort(server, serverPort), Generation: serial,
	})
}
