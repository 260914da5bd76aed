package model

import (
	"slices"

	"github.com/robustgd/robustgd/internal/admin"
)

// least keeps the [admin.MaxListed] least of the items that it is given.
type least[T any] struct {
	compare func(a, b T) int
	items   []T
	trimmed bool // the first MaxListed are in order, and none above them can be in
}

func (l *least[T]) wants(item T) bool {
	return !l.trimmed || l.compare(item, l.items[admin.MaxListed-1]) < 0
}

func (l *least[T]) add(item T) {
	if l.wants(item) {
		l.items = append(l.items, item)
	}
	if len(l.items) == 2*admin.MaxListed {
		l.items, l.trimmed = l.sorted(), true
	}
}

func (l *least[T]) sorted() []T {
	slices.SortFunc(l.items, l.compare)
	return l.items[:min(len(l.items), admin.MaxListed)]
}
