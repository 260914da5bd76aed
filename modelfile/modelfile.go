// Package modelfile reads and writes models as .safetensors, .npy and .json files.
//
// A model is one vector of float64 values and a [Layout] that divides it into tensors. The file's
// extension chooses the format. Every error starts with the file's path.
package modelfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// format is one kind of model file.
type format struct {
	// open checks the structure of a file, and returns a function that reads its values.
	open  func(file *io.SectionReader) (Layout, fillFunc, error)
	write func(w io.Writer, vector []float64, layout Layout) error
}

// fillFunc reads a file's values into a vector of its layout's size.
type fillFunc func(vector []float64) error

var formats = map[string]format{
	".safetensors": {openSafetensors, writeSafetensors},
	".npy":         {openNpy, writeNpy},
	".json":        {openJSON, writeJSON},
}

const convertFromTorch = `in PyTorch, save it with safetensors.torch.save_file(model.state_dict(), "start.safetensors"), or robustgd.torch.save`

// Inspect returns a file's layout without holding or checking its values.
func Inspect(path string) (Layout, error) {
	return open(path, func(Layout, fillFunc) error { return nil })
}

// Read returns the vector that a file holds. Its values are all finite in float32.
func Read(path string) ([]float64, Layout, error) {
	var vector []float64
	layout, err := open(path, func(layout Layout, fill fillFunc) error {
		vector = make([]float64, layout.Size())
		if err := fill(vector); err != nil {
			return err
		}
		for _, t := range layout.Tensors {
			if err := checkFit(t, vector, "float32"); err != nil {
				return fmt.Errorf("%w; %s", err, needsFiniteValues)
			}
		}
		return nil
	})
	if err != nil {
		return nil, Layout{}, err
	}
	return vector, layout, nil
}

const needsFiniteValues = "clients get the model as finite float32 values, so replace it or start from an earlier checkpoint"

// open calls use while the file is open, once its structure has proved sound.
func open(path string, use func(Layout, fillFunc) error) (_ Layout, err error) {
	defer blame(path, &err)
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return Layout{}, err
	case !info.Mode().IsRegular():
		return Layout{}, errors.New("it is not a regular file")
	case info.Size() == 0:
		return Layout{}, errors.New("the file is empty; save or copy it again")
	}
	file, err := os.Open(path)
	if err != nil {
		return Layout{}, err
	}
	defer file.Close()

	format, err := formatOf(path)
	if err != nil {
		return Layout{}, explainForeign(file, err)
	}
	layout, fill, err := format.open(io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		return Layout{}, explainForeign(file, err)
	}
	if err := layout.Check(); err != nil {
		return Layout{}, err
	}
	return layout, use(layout, fill)
}

// explainForeign replaces the error of a file that is often mistaken for a model file.
func explainForeign(file io.ReaderAt, err error) error {
	start := make([]byte, 32)
	n, _ := file.ReadAt(start, 0) // a shorter start matches fewer prefixes
	start = start[:n]
	switch {
	case n > 8 && start[8] == '{': // safetensors, whose first bytes are a length and can spell anything
		return err
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return errors.New("it is a zip archive, as from torch.save (a pickle, which is never loaded because it can run code) " +
			"or numpy.savez; " + convertFromTorch + "; in NumPy, use numpy.save")
	case n > 1 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5:
		return errors.New("it is a Python pickle, which is never loaded because it can run code; " + convertFromTorch)
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return errors.New(`it is a Git LFS pointer; fetch the model itself with "git lfs pull"`)
	}
	return err
}

// Write replaces the file at path with the model, wholly or not at all.
func Write(path string, vector []float64, layout Layout) (err error) {
	defer blame(path, &err)
	format, err := formatOf(path)
	if err != nil {
		return err
	}
	if err := layout.Check(); err != nil {
		return err
	}
	if layout.Size() != len(vector) {
		return fmt.Errorf("the model has %d values, but its tensors hold %d", len(vector), layout.Size())
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Cleanup()) }()
	buffered := bufio.NewWriter(file)
	if err := format.write(buffered, vector, layout); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// checkExport refuses to let a value become an infinity in its tensor's type.
func checkExport(t Tensor, vector []float64) error {
	if err := checkFit(t, vector, t.Type); err != nil {
		return fmt.Errorf("%w; export to .json, which keeps every value in full", err)
	}
	return nil
}

// CheckName reports whether [Write] knows the extension of path.
func CheckName(path string) error {
	_, err := formatOf(path)
	blame(path, &err)
	return err
}

func formatOf(path string) (format, error) {
	f, ok := formats[strings.ToLower(filepath.Ext(path))]
	if !ok {
		return f, errors.New("the name of a model file ends in .safetensors, .npy or .json")
	}
	return f, nil
}

// blame starts an error with path, in place of any path that the system named.
func blame(path string, err *error) {
	if system, ok := errors.AsType[*fs.PathError](*err); ok {
		*err = system.Err
	}
	if *err != nil {
		*err = fmt.Errorf("%s: %w", path, *err)
	}
}

// checkLength compares a file's length with what its header implies.
func checkLength(have, want int64) error {
	switch {
	case have < want:
		return fmt.Errorf("the file is truncated: it has %d bytes, and its header needs %d; save or copy it again", have, want)
	case have > want:
		return damaged("it describes %d bytes, but the file has %d", want, have)
	}
	return nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the header is damaged: %w; save or copy the file again", fmt.Errorf(format, args...))
}
