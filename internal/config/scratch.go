package config

import "github.com/legate/legate/internal/caller"

// Scratch returns a copy for a temporary Legate, which touches neither the real
// database nor the real keys. With serversOnly, it also leaves out whatever may
// name people and places that only the real database knows.
func (c *Config) Scratch(serversOnly bool) *Config {
	scratch := *c
	scratch.Database, scratch.KeyFile = "", ""
	if c.options.Offline {
		scratch.Egress = Egress{}
	}
	if serversOnly {
		scratch.Directory, scratch.Organizations, scratch.Policies, scratch.Webhooks = Directory{}, nil, nil, nil
		scratch.Servers = map[string]Server{}
		for name, server := range c.Servers {
			server.Placement = Placement{Level: caller.LevelOrganization}
			scratch.Servers[name] = server
		}
	}
	return &scratch
}
