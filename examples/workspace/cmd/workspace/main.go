// Command workspace serves the workspace example to a Legate that runs with ../../legate.yaml.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/legate/legate/examples/workspace"
)

func main() {
	listen := flag.String("listen", workspace.DefaultAddress, "the address to listen on")
	url := flag.String("url", "", "this server's url in Legate's configuration (default http://LISTEN/mcp)")
	legate := flag.String("legate", "http://127.0.0.1:8740", "Legate's public address")
	file := flag.String("db", "workspace.db", "the SQLite file")
	flag.Parse()
	if err := serve(*listen, *url, *legate, *file); err != nil {
		fmt.Fprintln(os.Stderr, "workspace:", err)
		os.Exit(1)
	}
}

func serve(listen, url, legate, file string) error {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	if url == "" {
		url = "http://" + listener.Addr().String() + "/mcp"
	}
	w, err := workspace.Open(context.Background(), file)
	if err != nil {
		return err
	}
	defer w.Close() //nolint:errcheck // every call has committed by itself
	handler, err := w.Handler(legate, url)
	if err != nil {
		return err
	}
	fmt.Println("listening on", url)
	return (&http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
}
