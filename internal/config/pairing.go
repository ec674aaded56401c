package config

import "time"

// Pairing governs how outside agents are paired.
type Pairing struct {
	Lifetime time.Duration `yaml:"lifetime"`
}

// DefaultPairing returns the settings of a file that has none.
func DefaultPairing() Pairing { return Pairing{Lifetime: 90 * 24 * time.Hour} }

func (c *Config) checkPairing() {
	within(c, "pairing.lifetime", c.Pairing.Lifetime, time.Second, 365*24*time.Hour)
}
