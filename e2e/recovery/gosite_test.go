package recovery

import (
	"bufio"
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/transport/client"
)

// goSiteVariable makes the test binary the Go site.
const goSiteVariable = "ROBUSTGD_GO_SITE"

func checksum(values []float32) uint32 { return crc32.ChecksumIEEE(simd.Bytes(values)) }

func runGoSite(ctx context.Context, credentials string) error {
	c, err := client.ConnectFile(ctx, "m", credentials, nil)
	if err != nil {
		return err
	}
	defer c.Close()
	commands := bufio.NewScanner(os.Stdin)
	for round, err := range c.Rounds(ctx) {
		if err != nil {
			return err
		}
		fmt.Println("round", round.Number, checksum(round.Params))
		for !commands.Scan() || commands.Text() != "next" {
			gradient := round.Params
			for i, x := range gradient {
				switch commands.Text() {
				case "ramp":
					gradient[i] = float32(i + 1)
				case "echo":
				case "noise":
					gradient[i] = x - 1 + rand.Float32() - 0.5
				default:
					return nil
				}
			}
			round.Examples = 7
			if err := round.Send(ctx, gradient); err != nil {
				return err
			}
			clear(gradient) // it is the caller's again
			fmt.Println("sent")
		}
	}
	fmt.Println("finished", c.LastRound(), checksum(c.Params()))
	return nil
}
