package bound_test

import (
	"fmt"
	"log"

	"github.com/robustgd/robustgd/robustgd/bound"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// How much corruption, summed over 10,000 steps of Adv-GD, still leaves a gap of 0.01?
func Example() {
	plan, err := optim.Settings{Smoothness: 5, Convexity: 0.05}.Resolve()
	if err != nil {
		log.Fatal(err)
	}
	course, err := bound.Follow(plan, bound.Problem{P: 1, ToEuclidean: 1})
	if err != nil {
		log.Fatal(err)
	}
	certificate := course.Ahead(2.3, 10_000, 0)
	budget := certificate.MaxBudget(course.Problem, 0.01)
	fmt.Printf("a budget of %.2f gives %.4f\n", budget, certificate.Gap(course.Problem, budget))
	// Output: a budget of 15.72 gives 0.0100
}
