// Command shaper puts slow links in front of a TCP server, for the benchmarks. It prints each link's address on a line,
// runs until its input closes or it is told to stop, and then prints the bytes that passed each way.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/robustgd/robustgd/internal/shaper"
)

func main() {
	var flags struct {
		To    string        `required:"" help:"The server's host and port."`
		Mbits float64       `help:"Each link's rate each way, in Mbit/s; by default no limit."`
		RTT   time.Duration `help:"The round-trip time to add."`
		Links int           `default:"1" help:"How many links, each with an address of its own."`
	}
	parsed := kong.Parse(&flags, kong.Description("Put slow links in front of a TCP server."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var links []*shaper.Link
	for range flags.Links {
		link, err := shaper.Listen(flags.To, shaper.Shape{Mbits: flags.Mbits, RTT: flags.RTT})
		parsed.FatalIfErrorf(err)
		links = append(links, link)
		fmt.Println(link.Address())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	<-ctx.Done()
	var up, down int64
	for _, link := range links {
		link.Close()
		up, down = up+link.Up.Bytes.Load(), down+link.Down.Bytes.Load()
	}
	fmt.Printf("{\"up\":%d,\"down\":%d}\n", up, down)
}
