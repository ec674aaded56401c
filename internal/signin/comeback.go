package signin

import (
	"net/http"
	"time"

	"github.com/legate/legate/internal/caller"
)

// A browser that a provider sends back carries cookies, but no API key. So a key
// that begins an OAuth flow rides in a cookie, sealed for that flow's state alone.
const comebackPurpose = "comeback"

func comebackCookie(state string) string { return "legate_comeback_" + caller.Digest(state)[:8] }

// ExpectComeback lets the client that sent r, with an API key, come back with this state and without the key.
func (s *Service) ExpectComeback(w http.ResponseWriter, r *http.Request, state string, until time.Time) {
	sealed := s.vault.Seal(comebackPurpose, state, []byte(caller.Bearer(r.Header)))
	http.SetCookie(w, s.cookie(comebackCookie(state), sealed, time.Until(until)))
}

// Comeback returns the holder of the key that began the flow with this state, or
// nil if r is not from that client or the key no longer works. Use it only to finish that flow.
func (s *Service) Comeback(w http.ResponseWriter, r *http.Request, state string) *caller.Caller {
	key, ok := s.vault.Unseal(comebackPurpose, state, s.readCookie(r, comebackCookie(state)))
	if !ok {
		return nil
	}
	s.clearCookie(w, comebackCookie(state))
	c, err := s.AuthenticateKey(r.Context(), string(key))
	if err != nil {
		return nil
	}
	return c
}
