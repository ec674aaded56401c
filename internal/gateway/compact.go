package gateway

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/legate/legate/internal/caller"
	"github.com/legate/legate/internal/catalog"
	"github.com/legate/legate/internal/policy"
	"github.com/legate/legate/internal/registry"
	"github.com/legate/legate/internal/search"
	"github.com/legate/legate/internal/wire"
)

const (
	searchTool = "search_tools"
	runTool    = "call_tool"

	compactInstructions = "Many tools are available here, but not listed. Find them with " + searchTool + ", then run them with " + runTool + "."

	usualHits = 5
	maxHits   = 25
	// maxIndexes is how many listings stay indexed. A connection has one, or one for each person's account.
	maxIndexes = 4096
)

var compactList = wire.Object{{Name: "tools", Value: wire.Array([]wire.Raw{
	definition(searchTool,
		"Find tools that you may use, best match first, each with its input schema. Give a few keywords: the service, the action and its object, "+
			`such as "github create issue". If none fits, try other words.`,
		fmt.Sprintf(`{"type":"object","properties":{"query":{"type":"string","description":"Keywords, or a tool's exact name"},`+
			`"limit":{"type":"integer","minimum":1,"maximum":%d,"default":%d}},"required":["query"]}`, maxHits, usualHits), true),
	definition(runTool, "Run a tool that "+searchTool+" found, or that a result names.",
		`{"type":"object","properties":{"name":{"type":"string","description":"The tool's exact name"},`+
			`"arguments":{"type":"object","additionalProperties":true,"description":"As the tool's input schema describes"}},"required":["name"]}`, false),
})}}

func (g *Gateway) listCompact(ctx context.Context, req *Request) (wire.Object, error) {
	_, err := g.confirm(ctx, req.Credential)
	return compactList, err
}

// callCompact unwraps a call, which then takes the path of any other.
func (g *Gateway) callCompact(ctx context.Context, req *Request) (wire.Object, error) {
	switch req.Params.Text("name") {
	case searchTool:
		return g.callBuiltin(ctx, req, &builtin{name: searchTool, run: (*Gateway).searchTools})
	case runTool:
		wrapped, inner := req.Params.Object("arguments"), *req
		inner.Params = req.Params.With("name", wrapped.Get("name")).With("arguments", wrapped.Get("arguments"))
		result, err := g.callTool(ctx, &inner)
		// The model chose this name and these arguments itself, so it is the one to be told.
		if failure, ok := errors.AsType[*wire.Error](err); ok && failure.Code == wire.CodeInvalidParams && req.Params.Get("requestState") == nil {
			return toolError(failure.Message + ". " + searchTool + " gives exact names and input schemas."), nil
		}
		return result, err
	}
	return g.callTool(ctx, req)
}

func toolError(words string) wire.Object { return textResult(words).With("isError", wire.Raw("true")) }

func (g *Gateway) searchTools(_ context.Context, req *Request, who *caller.Caller) (wire.Object, error) {
	args, limit := req.Params.Object("arguments"), usualHits
	query := strings.TrimSpace(args.Text("query"))
	if query == "" {
		return toolError("query must be a string of a few keywords."), nil
	}
	if given := args.Get("limit"); !wire.IsNull(given) {
		n, err := strconv.ParseFloat(string(given), 64)
		if err != nil || n < 1 {
			return toolError(fmt.Sprintf("limit must be a number from 1 to %d.", maxHits)), nil
		}
		limit = int(min(n, maxHits))
	}
	data := wire.Object{{Name: "tools", Value: wire.Array(g.findTools(who, req, query, limit))}}.Raw()
	return textResult(string(data)).With("structuredContent", data), nil
}

// findTools returns the definitions of the best matches among all that who's list on /mcp would hold.
func (g *Gateway) findTools(who *caller.Caller, req *Request, query string, limit int) []wire.Raw {
	conns := g.Catalog.Reaching(who)
	own := builtinDefinitions(who, req, conns)
	sources, listings := make([]search.Source, 0, len(conns)+1), make([]*listing, 0, len(conns))
	var found []wire.Raw
	var named *registry.Item
	for _, conn := range conns {
		if g.mayConnect(who, conn) {
			own = append(own, connectDefinition(conn, true))
		}
		l := g.relay.indexes.of(conn, viewerOf(conn, who), g.Registry.Items(conn, viewerOf(conn, who), registry.Tool))
		visible, i := make([]bool, len(l.tools)), 0
		for tool := range g.visible(who, conn, policy.Tool) {
			for i < len(l.tools) && l.tools[i] != tool {
				i++
			}
			if i < len(l.tools) && l.forModel[i] {
				if visible[i] = true; tool.Exposed == query {
					named, found = tool, append(found, tool.AppendListed(nil, true, true))
				}
			}
		}
		sources, listings = append(sources, search.Source{Index: l.index, Visible: visible}), append(listings, l)
	}
	for _, hit := range search.Rank(query, append(sources, sourceOf(own)), limit) {
		if hit.Source == len(listings) {
			found = append(found, own[hit.Document])
		} else if tool := listings[hit.Source].tools[hit.Document]; tool != named {
			found = append(found, tool.AppendListed(nil, true, true))
		}
	}
	return found[:min(len(found), limit)]
}

// sourceOf indexes Legate's own tools, which are few and differ by caller.
func sourceOf(definitions []wire.Raw) search.Source {
	documents, visible := make([]search.Document, len(definitions)), make([]bool, len(definitions))
	for i, raw := range definitions {
		tool, _ := wire.ParseObject(raw)
		documents[i], visible[i] = documentOf("", tool), true
	}
	return search.Source{Index: search.NewIndex(documents), Visible: visible}
}

func documentOf(connection string, tool wire.Object) search.Document {
	var parameters strings.Builder
	for _, property := range tool.Object("inputSchema").Object("properties") {
		schema, _ := wire.ParseObject(property.Value)
		parameters.WriteString(property.Name + " " + schema.Text("description") + " ")
	}
	title := tool.Text("title")
	if title == "" {
		title = tool.Object("annotations").Text("title")
	}
	return search.Document{Source: connection, Name: tool.Text("name"), Title: title, Description: tool.Text("description"), Parameters: parameters.String()}
}

// listing is one list of active tools, and its index.
type listing struct {
	tools    []*registry.Item
	forModel []bool
	index    *search.Index
}

// indexes keeps the listings that have been searched. The zero value is ready.
type indexes struct {
	once     sync.Once
	listings *lru.Cache[[2]string, *listing]
}

// of returns the listing of tools, which is a new slice whenever they have changed.
func (x *indexes) of(conn *catalog.Connection, viewer string, tools []*registry.Item) *listing {
	x.once.Do(func() { x.listings, _ = lru.New[[2]string, *listing](maxIndexes) })
	key := [2]string{conn.ID, viewer}
	if l, ok := x.listings.Get(key); ok && len(l.tools) == len(tools) && (len(tools) == 0 || &l.tools[0] == &tools[0]) {
		return l
	}
	l, documents := &listing{tools: tools}, make([]search.Document, len(tools))
	for i, tool := range tools {
		documents[i], l.forModel = documentOf(conn.Name, tool.Definition()), append(l.forModel, isForModel(tool))
	}
	l.index = search.NewIndex(documents)
	x.listings.Add(key, l)
	return l
}
