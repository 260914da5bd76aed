package runner

import (
	"slices"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
)

// List returns a page of the clients that match a query. It waits for a step that is under way.
func (r *Runner) List(q model.Query) (model.Listing, error) {
	neverHeard := r.neverHeard()
	slices.Sort(neverHeard) // the enrolments' order ignores case
	var search *model.Search
	if err := r.read(func(time.Duration) { search = r.model.Search(q, neverHeard) }); err != nil {
		return model.Listing{}, err
	}
	for more := true; more; {
		r.briefly(func() { more = search.Advance() })
	}
	return search.Finish(), nil
}
