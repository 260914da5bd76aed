// Package digits embeds 1,797 handwritten digits of 8×8 pixels.
//
// They are the test part of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998),
// UCI Machine Learning Repository, https://doi.org/10.24432/C50P49, under the Creative Commons Attribution 4.0
// licence, https://creativecommons.org/licenses/by/4.0/. digits.csv.gz is scikit-learn's copy, unchanged.
package digits

import (
	"compress/gzip"
	_ "embed"
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"

	"github.com/robustgd/robustgd/internal/sim/classify"
)

// Credit names the makers of the data, for programs that show it.
const Credit = "UCI handwritten digits, by E. Alpaydin and C. Kaynak (CC BY 4.0)"

const (
	pixels    = 64
	classes   = 10
	darkest   = 16
	heldEvery = 5
)

//go:embed digits.csv.gz
var compressed string

// Load decodes the images, with pixels from 0 to 1. Every fifth image of each digit is held out for the test.
func Load() (train, test classify.Dataset) {
	train = classify.Dataset{Features: pixels, Classes: classes}
	test = train
	var seen [classes]int
	for _, row := range must(csv.NewReader(must(gzip.NewReader(strings.NewReader(compressed)))).ReadAll()) {
		label, set := must(strconv.Atoi(row[pixels])), &train
		seen[label]++
		if seen[label]%heldEvery == 0 {
			set = &test
		}
		set.Labels = append(set.Labels, label)
		for _, pixel := range row[:pixels] {
			set.Values = append(set.Values, float32(must(strconv.Atoi(pixel)))/darkest)
		}
	}
	return train, test
}

// must is for errors that only a damaged build can give.
func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("the embedded digits are damaged: %v", err))
	}
	return v
}
