package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/internal/sim/digits"
	"github.com/robustgd/robustgd/internal/sim/fleet"
)

// imagesFlag is embedded in every simulation that can learn the user's images.
type imagesFlag struct {
	IDX string `help:"Folder with the four .gz files of MNIST or Fashion-MNIST (default: the built-in digits)." name:"idx" placeholder:"DIR"`
}

func (f imagesFlag) images() (train, test classify.Dataset, err error) {
	if f.IDX == "" {
		train, test = digits.Load()
		return train, test, nil
	}
	if train, err = f.read("train"); err == nil {
		test, err = f.read("t10k")
	}
	if err == nil && (test.Features != train.Features || test.Classes > train.Classes) {
		err = fmt.Errorf("the test images in %s have another size than the training images, or more classes", f.IDX)
	}
	if err != nil {
		return train, test, usageError{fmt.Errorf("--idx: %w", err)}
	}
	test.Classes = train.Classes
	return train, test, nil
}

func (f imagesFlag) read(part string) (classify.Dataset, error) {
	var readers []io.Reader
	for _, name := range []string{"-images-idx3-ubyte.gz", "-labels-idx1-ubyte.gz"} {
		file, err := os.Open(filepath.Join(f.IDX, part+name))
		if err != nil {
			return classify.Dataset{}, err
		}
		defer file.Close()
		reader, err := gzip.NewReader(file)
		if err != nil {
			return classify.Dataset{}, fmt.Errorf("%s: %w", file.Name(), err)
		}
		readers = append(readers, reader)
	}
	data, err := fleet.ReadIDX(readers[0], readers[1])
	if err != nil {
		return data, fmt.Errorf("%s*: %w", filepath.Join(f.IDX, part), err)
	}
	return data, nil
}
