package gateway

import (
	"github.com/legate/legate/internal/wire"
)

// checkMirrors holds a modern client's Mcp-Param headers to its arguments, so that
// whatever routed on them in front of Legate saw the call that is really made.
// A client of the compact endpoint never saw the schema that asks for them.
func checkMirrors(c *call) error {
	if !c.Client.Modern || c.Compact || !c.isTool() {
		return nil
	}
	for _, mirror := range c.item.Mirrors {
		sent := c.Header[mirror.Header]
		if value, present := mirror.Value(c.args); present != (len(sent) > 0) || present && (len(sent) > 1 || !mirrors(sent[0], value)) {
			return wire.Errorf(wire.CodeHeaderMismatch, "the %s header is missing, or differs from the argument that it mirrors", mirror.Header)
		}
	}
	return nil
}

func mirrors(header, value string) bool {
	text, ok := wire.DecodeHeader(header)
	return ok && text == value
}
