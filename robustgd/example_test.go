package robustgd_test

import (
	"fmt"
	"log"

	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// Five sensors learn a temperature, each pulling the model towards its own reading. One of them lies.
func Example() {
	engine, err := robustgd.New(robustgd.Settings{Name: "room", Size: 1, Clients: 5, Rounds: 40, Optimizer: optim.Settings{Step: 0.5}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	readings := map[string]float32{"ann": 20.9, "bob": 21.1, "cat": 20.8, "dan": 21.2, "eve": 9000}
	for !engine.Finished() {
		var round []robustgd.Gradient
		for name, reading := range readings {
			round = append(round, robustgd.Gradient{Client: name, Round: engine.Round(), Values: []float32{engine.Params()[0] - reading}})
		}
		if err := engine.Step(round); err != nil {
			log.Fatal(err)
		}
	}
	first := engine.TakeAlerts()[0]
	fmt.Println(first.Event, first.Client)
	fmt.Printf("%.1f degrees\n", engine.Model()[0])
	// Output:
	// client_suspect eve
	// 21.0 degrees
}
