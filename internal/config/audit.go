package config

import "time"

// Audit governs the record.
type Audit struct {
	Retention time.Duration `yaml:"retention"` // zero keeps records for ever
}

// Webhook is an address that hears of approvals, decisions and changed tools.
type Webhook struct {
	URL    string   `yaml:"url"`
	Secret string   `yaml:"secret"`
	Format string   `yaml:"format"` // standard or slack
	Events []string `yaml:"events"` // empty means all
}

func (c *Config) checkAudit() {
	for i, hook := range c.Webhooks {
		c.checkURL(Path("webhooks", i, "url"), hook.URL)
	}
}
