package server

import (
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/legate/legate/internal/config"
)

// hosts are the names that Legate answers to. Refusing others keeps a web page
// from reaching it by pointing the page's own name at its address.
type hosts struct {
	names atomic.Pointer[map[string]bool]
}

func (h *hosts) configure(cfg *config.Config) {
	names := map[string]bool{}
	for _, origin := range append([]string{cfg.PublicURL}, cfg.AliasOrigins...) {
		if u, err := url.Parse(origin); err == nil {
			names[u.Hostname()] = true
		}
	}
	h.names.Store(&names)
}

func hostname(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }

// allow accepts Legate's own names, and what a reverse proxy may put in their
// place: loopback, the address it dialled, or any name if the proxy is trusted.
func (h *hosts) allow(r *http.Request, fromProxy func(*http.Request) bool) bool {
	names, name := *h.names.Load(), hostname(r.Host)
	if names[name] || config.IsLoopback(name) {
		return true
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return ok && local.String() == r.Host || fromProxy(r) && names[hostname(r.Header.Get("X-Forwarded-Host"))]
}
