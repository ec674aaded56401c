package console_test

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/legate/legate/internal/legatetest"
	"github.com/legate/legate/internal/mcptest"
)

var (
	anchor = regexp.MustCompile(`<a [^>]*href="(/[^"]*)"`)
	// particular matches the parts of an address that tell one thing of a kind from another.
	particular = regexp.MustCompile(`(/audit/)[^/?]*\d[^/?]*|(/tools/).*|((?:connection|subject|credential|approval|tool|q)=)[^&]*`)
)

// crawl follows every link that p is offered, and returns the addresses.
func crawl(p person) (addresses []string) {
	addresses = []string{"/"}
	for i := 0; i < len(addresses); i++ {
		body := p.reads(addresses[i])
		if strings.Contains(body, "<img src=x") || strings.Contains(body, "\u202e") || strings.Contains(body, secret) {
			p.t.Errorf("%s holds raw markup, a hidden character or a secret", addresses[i])
		}
		for _, match := range anchor.FindAllStringSubmatch(body, -1) {
			if address := html.UnescapeString(match[1]); !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// flaws is an expression for what is wrong with a page.
const flaws = `[
	document.getElementById("injected") && "markup became an element",
	document.documentElement.scrollWidth > innerWidth && "it scrolls sideways",
	document.querySelectorAll("h1").length !== 1 && "it does not have one heading",
	...[...document.querySelectorAll("input, select, textarea, button")]
		.filter(e => e.checkVisibility() && !e.labels?.length && !e.ariaLabel && !(e.matches("button") && e.textContent))
		.map(e => "no label on " + e.outerHTML),
].filter(Boolean)`

func TestEveryPageShowsMarkupAsTextAndFitsAPhone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	addresses := crawl(w.owner)
	for _, address := range crawl(w.member) {
		if body := w.member.reads(address); strings.Contains(body, "finance@example.com") || strings.Contains(body, w.approval) || strings.Contains(body, "billing") && !strings.Contains(address, "catalog") {
			t.Errorf("%s shows a member what is not theirs", address)
		}
	}
	changed := w.owner.find(w.owner.reads("/admin/advanced/tools?characters=hidden"), `href="(/admin/advanced/tools/[^"]+)"`)
	w.owner.reads(changed, "What changed", `>\u202e</mark>`, "U+202E")

	b := openBrowser(t, w.Legate)
	b.signIn(legatetest.Owner)
	seen := map[string]bool{}
	for i, address := range append([]string{changed}, addresses...) {
		kind := particular.ReplaceAllString(address, "$1$2$3")
		if seen[kind] {
			continue
		}
		seen[kind] = true
		b.open(address)
		for width, resize := range map[string]func(){"desktop": b.desktop, "phone": b.phone} {
			resize()
			if found := eval[[]string](b, flaws); len(found) > 0 {
				t.Errorf("%s on a %s: %q", address, width, found)
			}
			b.photograph(fmt.Sprintf("%s %03d %s", width, i, kind))
		}
	}
	if len(seen) < 40 {
		t.Errorf("only %d pages are linked", len(seen))
	}
}

func TestListsPage(t *testing.T) {
	t.Parallel()
	tools := make([]mcptest.Tool, 60)
	for i := range tools {
		tools[i].Name = fmt.Sprintf("tool_%02d", i)
	}
	l := legatetest.Start(t, legatetest.Servers(legatetest.Declare("big", mcptest.Start(t, mcptest.Options{Tools: tools}))))
	owner := person{l.SignIn(legatetest.Owner), t}
	first := owner.reads("/admin/advanced/tools?q=tool_", "tool_49")
	second := owner.reads(owner.find(first, `rel="next" href="([^"]+)"`), "tool_50", "tool_59", `href="/admin/advanced/tools?q=tool_">First page`)
	if strings.Contains(first, "tool_50") || strings.Contains(second, "tool_49") || strings.Contains(second, `rel="next"`) {
		t.Error("the pages overlap, or the last one has a next")
	}
	owner.reads("/admin/advanced/tools?q=absent", "Nothing matches")
	owner.reads("/admin/policies", "No rules yet")
	owner.reads("/admin/audit?since=yesterday-ish", `role="alert"`)
}
