package config

import "github.com/legate/legate/internal/caller"

// Directory is the people and places of one organization. At the top of the file it is the default one's.
type Directory struct {
	Users    []User   `yaml:"users"`
	Projects []string `yaml:"projects"`
	Teams    []Team   `yaml:"teams"`
	Agents   []string `yaml:"agents"`
}

// Organization is one more organization beside the default.
type Organization struct {
	Name      string `yaml:"name"`
	Directory `yaml:",inline"`
}

// User is a person.
type User struct {
	Email    string      `yaml:"email"`
	Name     string      `yaml:"name"`
	Role     caller.Role `yaml:"role"`
	Teams    []string    `yaml:"teams"`
	Channels []string    `yaml:"channels"`
}

// Team is a team and its channels.
type Team struct {
	Name     string   `yaml:"name"`
	Project  string   `yaml:"project"` // empty for the default project
	Channels []string `yaml:"channels"`
}

// SignIn says how people sign in.
type SignIn struct {
	Passwords bool `yaml:"passwords"`
}

func (c *Config) checkPeople() {
	c.checkUsers("users", c.Users)
	for i, org := range c.Organizations {
		c.checkUsers(Path("organizations", i, "users"), org.Users)
	}
}

func (c *Config) checkUsers(path string, users []User) {
	for i := range users {
		if users[i].Role == "" {
			users[i].Role = caller.Member
		}
		c.oneOf(Path(path, i, "role"), (*string)(&users[i].Role), "owner", "admin", "member")
	}
}
