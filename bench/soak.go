package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"time"
)

const soakSamples = 10

var gauges = regexp.MustCompile(`(?ms)^go_goroutines (\d+).*^process_open_fds (\d+)`)

// soak keeps the small call's load up, and reports what a leak would make grow.
func (b *bench) soak() error {
	g, err := b.plainGateway(rules(100))
	if err != nil {
		return err
	}
	defer g.close()
	calls := 0
	for i := range soakSamples {
		s, err := g.calls("up__read", connections).run(b.soakFor / soakSamples)
		if err != nil {
			return err
		}
		calls += s.calls
		metrics, err := g.internals("/metrics")
		found := gauges.FindSubmatch(metrics)
		if found == nil {
			return fmt.Errorf("the metrics lack the process's gauges: %w", err)
		}
		row(fmt.Sprintf("After %s and %d calls", b.soakFor/soakSamples*time.Duration(i+1), calls),
			"%8.1f MiB, %s goroutines, %s descriptors", g.mebibytes(resident), found[1], found[2])
	}
	return nil
}

const idleStreams = 5000

// streams holds many listening streams open.
func (b *bench) streams() error {
	g, err := b.plainGateway(rules(100))
	if err != nil {
		return err
	}
	defer g.close()
	token := g.token
	for i := range idleStreams {
		if i%100 == 99 { // a caller may hold only so many
			if token, err = g.command("token", "create", "--user", owner); err != nil {
				return err
			}
		}
		conn, err := net.Dial("tcp", g.listen)
		if err != nil {
			return err
		}
		defer conn.Close() //nolint:errcheck // nothing is left to read
		fmt.Fprintf(conn, "GET /mcp HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nAccept: text/event-stream\r\nMcp-Protocol-Version: %s\r\n\r\n", g.listen, token, protocolVersion)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing it would wait for the stream's end
		if err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("stream %d: %s", i, resp.Status)
		}
	}
	time.Sleep(time.Second)
	memory("Memory with 5,000 idle streams", g.mebibytes(peakResident), 250)
	return nil
}
