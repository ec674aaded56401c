package gateway

import (
	"fmt"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/wire"
)

// connectTool stands in for a connection's tools until a person has connected their own account.
const connectTool = "connect"

// mayConnect reports whether who lacks an account that they could connect.
func (g *Gateway) mayConnect(who *caller.Caller, conn *catalog.Connection) bool {
	if !conn.Personal() || who.Person == "" {
		return false
	}
	_, connected := g.Accounts.For(conn, who)
	return !connected
}

func connectDefinition(conn *catalog.Connection, qualified bool) wire.Raw {
	name := connectTool
	if qualified {
		name = conn.Name + separator + name
	}
	description := fmt.Sprintf("Get a link where the person connects their own %s account. The tools of %[1]s are listed once they have.", conn.Name)
	return definition(name, description, noArguments, true)
}

// unconnected refuses a call for which there is no credential.
func (g *Gateway) unconnected(c *call) *refusal {
	switch {
	case !c.conn.Personal():
		return c.hidden(StepAccount, "the connection's shared key has not been set")
	case c.caller.Person == "":
		return c.hidden(StepAccount, "the connection uses each person's own account, and this caller is not a person")
	}
	return mustConnect(c.conn, fmt.Sprintf("The person has not connected their %s account.", c.conn.Name), g.Accounts.ConnectURL(c.conn))
}

func mustConnect(conn *catalog.Connection, cause, url string) *refusal {
	return &refusal{
		step: StepAccount, status: "connect_required", retry: true, why: cause,
		words: fmt.Sprintf("%s Ask them to open %s and sign in there. Retrying helps once they have; list the tools again then.", cause, url),
		facts: wire.Object{{Name: "connection", Value: wire.Quote(conn.Name)}},
		url:   url, invitation: fmt.Sprintf("Connect your %s account to Legate.", conn.Name),
	}
}

// alreadyConnected answers a call of the connect tool that comes after the person has connected.
func (c *call) alreadyConnected() *refusal {
	if !c.isTool() || !c.conn.Personal() || c.name != connectTool && c.name != c.conn.Name+separator+connectTool {
		return nil
	}
	words := fmt.Sprintf("The %s account is connected. List the tools again to see them.", c.conn.Name)
	return &refusal{step: StepTool, status: "connected", words: words, result: textResult(words)}
}
