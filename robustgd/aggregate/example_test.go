package aggregate_test

import (
	"fmt"
	"log"

	"github.com/robustgd/robustgd/robustgd/aggregate"
)

func Example() {
	aggregator, err := aggregate.New(aggregate.Settings{Tolerate: 1, Size: 2, MaxInputs: 5})
	if err != nil {
		log.Fatal(err)
	}
	gradients := [][]float32{{1, 2}, {1.5, 2}, {0.5, 3}, {1, 1}, {3e38, -3e38}}
	combined := make([]float64, 2)
	if err := aggregator.Aggregate(combined, gradients, nil, 0); err != nil {
		log.Fatal(err)
	}
	fmt.Println(combined)
	// Output: [1 2]
}
