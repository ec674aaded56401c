package bridge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestOnlySecureAddressesAreAccepted(t *testing.T) {
	for _, address := range []string{"", "gw.example", "http://gw.example/mcp", "https://user:secret@gw.example", "https://gw.example/mcp?token=secret", "file:///mcp"} {
		if _, err := New(Options{URL: address}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", address, err)
		}
	}
	b, _ := New(Options{URL: "https://GW.example/"})
	for _, address := range []string{"http://gw.example/token", "http://127.0.0.1/token", "https://localhost/token", "file:///token", ""} {
		if b.checkDiscovered(address) == nil {
			t.Errorf("a public gateway may name %q", address)
		}
	}
	same, _ := New(Options{URL: "https://gw.example/mcp"})
	narrower, _ := New(Options{URL: "https://gw.example/mcp", Scopes: []string{"tools_read"}})
	if b.file != same.file || b.file == narrower.file {
		t.Errorf("token files %s, %s and %s", b.file, same.file, narrower.file)
	}
}

// before returns a bridge to a scripted server, and how many requests that has seen.
func before(t *testing.T, handle http.HandlerFunc) (*Bridge, *atomic.Int64) {
	requests := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	b, err := New(Options{URL: server.URL, Dir: t.TempDir(), Log: io.Discard})
	if err != nil {
		t.Fatal(err)
	}
	return b, requests
}

func TestPairingDoesNotStartOnWrongMetadata(t *testing.T) {
	const document = `{"resource":%q,"x-nessie-device-authorization":{"device_authorization_endpoint":"http://HOST/device","token_endpoint":%q}}`
	for want, metadata := range map[string]string{
		"offers no device pairing": "<html>",
		"calls itself":             fmt.Sprintf(document, "http://HOST/mcp/to/other", "http://HOST/token"),
		"not a public HTTPS":       fmt.Sprintf(document, "http://HOST/mcp", "ftp://HOST/token"),
	} {
		b, requests := before(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, strings.ReplaceAll(metadata, "HOST", r.Host))
		})
		if err := b.Pair(t.Context()); err == nil || !strings.Contains(err.Error(), want) || requests.Load() != 1 {
			t.Errorf("%d requests, then %v; want %q", requests.Load(), err, want)
		}
	}
}

func TestEveryRequestIsSentOnceAndAnsweredOnOneLine(t *testing.T) {
	const events = "text/event-stream"
	for _, tc := range []struct {
		status            int
		contentType, body string
		want              string
	}{
		{200, "application/json", "{\"jsonrpc\":\"2.0\",\r\n\"id\":7,\"result\":{\"n\":1.10}}\n", `"result":{"n":1.10}`},
		{200, events, "data: {\"jsonrpc\":\"2.0\",\r\ndata: \"id\":7,\"result\":{}}\r\n\r\n", `"result":{}`},
		{200, events, ": nothing\n\n", "without an answer"},
		{200, events, `data: {"jsonrpc"`, "cut short"},
		{413, "application/json", `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"too large"}}`, "too large"},
		{502, "text/html", "<h1>Bad\ngateway</h1>", "HTTP 502"},
		{307, "text/plain", "", "HTTP 307"},
	} {
		b, requests := before(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", tc.contentType)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(tc.status)
			fmt.Fprint(w, tc.body)
		})
		var out strings.Builder
		err := b.Serve(t.Context(), strings.NewReader("\ufeff"+`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"x"}}`), &out)
		if got := out.String(); err != nil || !strings.Contains(got, tc.want) || !strings.Contains(got, `"id":7`) || strings.Count(got, "\n") != 1 || requests.Load() != 1 {
			t.Errorf("%d %q: %d requests gave %q, %v", tc.status, tc.body, requests.Load(), got, err)
		}
	}
}
