// Command shaper puts slow links in front of a TCP server, for the benchmarks. It prints each link's address on a line,
// and runs until its input closes.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/robustgd/robustgd/internal/shaper"
)

func main() {
	var shape shaper.Shape
	to := flag.String("to", "", "the server's host and port")
	links := flag.Int("links", 1, "how many links, each with an address of its own")
	flag.Float64Var(&shape.Mbits, "mbits", 0, "each link's rate each way, in Mbit/s; by default no limit")
	flag.DurationVar(&shape.RTT, "rtt", 0, "the round-trip time to add")
	flag.Parse()
	if *to == "" {
		log.Fatal("-to must name the server")
	}
	for range *links {
		link, err := shaper.Listen(*to, shape)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(link.Address())
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // it ends with the input
}
