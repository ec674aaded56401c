package config

import (
	"maps"
	"slices"
	"time"

	"github.com/legate/legate/internal/caller"
)

// Library names the MCP registry to search and import from.
type Library struct {
	URL string `yaml:"url"`
}

// Server is an MCP server that the operator declares.
type Server struct {
	ID        string `yaml:"id"` // a fixed mcp_server_id
	Placement `yaml:",inline"`

	URL       string            `yaml:"url"`
	DialURL   string            `yaml:"dial_url"`
	Transport string            `yaml:"transport"` // http, sse or stdio
	Auth      Auth              `yaml:"auth"`
	Headers   map[string]string `yaml:"headers"`

	Command string            `yaml:"command"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env"`
	Dir     string            `yaml:"dir"` // the child's working folder; by default the file's own

	Identity  *Identity      `yaml:"identity"`
	Review    string         `yaml:"review"` // manual or first_seen
	Accept    []caller.Trust `yaml:"accept"`
	Sampling  bool           `yaml:"sampling"`
	Direct    bool           `yaml:"direct"`
	Default   string         `yaml:"default"` // allow or deny
	TeamAware bool           `yaml:"team_aware"`
	Scopes    []Scope        `yaml:"scopes"`
	Gates     []Gate         `yaml:"gates"`
}

// Auth is how Legate authenticates to a server.
type Auth struct {
	Method           string   `yaml:"method"` // none, api_key, bearer, basic or oauth2
	Header           string   `yaml:"header"`
	Prefix           string   `yaml:"prefix"`
	Username         string   `yaml:"username"`
	Secret           string   `yaml:"secret"` // empty: each person brings their own
	Grant            string   `yaml:"grant"`  // authorization_code, or client_credentials for a service account
	ClientID         string   `yaml:"client_id"`
	ClientSecret     string   `yaml:"client_secret"`
	Scopes           []string `yaml:"scopes"`
	AuthorizationURL string   `yaml:"authorization_url"`
	TokenURL         string   `yaml:"token_url"`
}

// Identity makes Legate tell a server who is calling.
type Identity struct {
	Carrier    string        `yaml:"carrier"`
	Header     string        `yaml:"header"`
	Format     string        `yaml:"format"`
	Alg        string        `yaml:"alg"`
	Audience   string        `yaml:"audience"`
	Issuer     string        `yaml:"issuer"`
	TTL        time.Duration `yaml:"ttl"`
	Claims     []string      `yaml:"claims"`
	KeyID      string        `yaml:"key_id"`
	PrivateKey string        `yaml:"private_key"` // PKCS#8 PEM
}

// Scope is a scope of the server's own, in place of tools_read and tools_write.
type Scope struct {
	Name        string   `yaml:"name"`
	Description string   `yaml:"description"`
	Tools       []string `yaml:"tools"`
	Sensitive   bool     `yaml:"sensitive"`
}

// Gate makes tools always need approval, whatever the rules say.
type Gate struct {
	Tools       []string `yaml:"tools"`
	Description string   `yaml:"description"`
	Show        []string `yaml:"show"`
}

func (c *Config) checkServers() {
	if c.Library.URL != "" {
		c.checkURL("library.url", c.Library.URL)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Servers)) {
		s := c.Servers[name]
		if (s.URL == "") == (s.Command == "") {
			c.problem(Path("servers", name), "needs either url or command")
		}
		if s.Command != "" {
			if s.Dir == "" {
				s.Dir = "."
			}
			s.Dir = c.abs(s.Dir)
		}
		c.Servers[name] = s
	}
}
