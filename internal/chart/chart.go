// Package chart draws line charts to PNG or SVG files.
package chart

import (
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"strings"
)

// Chart is one panel, with its legend below it.
type Chart struct {
	Title  string
	X, Y   Axis
	Series []Series
}

// Axis is labelled, and linear unless Log is set.
type Axis struct {
	Label string
	Log   bool
}

// Series is a line, or with Points a set of markers. Values that an axis cannot show, such as an
// infinity or 0 on a logarithmic one, are left out.
type Series struct {
	Name      string
	X, Y      []float64
	Low, High []float64 // if given, a shaded band about the line
	Dashed    bool
	Points    bool
}

// Line makes a series with a point for each item.
func Line[T any](name string, items []T, point func(T) (x, y float64)) Series {
	s := Series{Name: name}
	for _, item := range items {
		x, y := point(item)
		s.X, s.Y = append(s.X, x), append(s.Y, y)
	}
	return s
}

// point is a place on a canvas, in pixels from its top left corner.
type point struct{ x, y float64 }

// pen says how to draw a line.
type pen struct {
	ink    color.NRGBA
	width  float64
	dashed bool
}

// label is text whose middle height lies at a point.
type label struct {
	text    string
	at      point
	anchor  float64 // the part of its width that lies before the point: 0, 0.5 or 1
	upright bool    // it reads upwards
}

// canvas is a picture in one file format.
type canvas interface {
	stroke(line []point, p pen)
	fill(outline []point, ink color.NRGBA)
	write(l label)
	encode() ([]byte, error)
}

const (
	fontSize  = 13
	dash, gap = 7, 4
)

var formats = map[string]func(width, height float64) canvas{".png": newRaster, ".svg": newSVG}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

// CheckName reports whether [Save] knows the format of path.
func CheckName(path string) error {
	if formats[extension(path)] == nil {
		return fmt.Errorf("%q must end in .png or .svg", path)
	}
	return nil
}

// Save draws the charts, two to a row.
func Save(path string, charts ...Chart) error {
	if err := CheckName(path); err != nil {
		return err
	}
	height := panelHeight
	for _, c := range charts {
		height = max(height, panelHeight+float64((len(c.Series)+legendColumns-1)/legendColumns)*legendRow)
	}
	const columns = 2
	page := formats[extension(path)](panelWidth*float64(min(max(1, len(charts)), columns)), height*float64(max(1, (len(charts)+columns-1)/columns)))
	for i, c := range charts {
		newPanel(page, c, point{panelWidth * float64(i%columns), height * float64(i/columns)}).draw()
	}
	file, err := page.encode()
	if err != nil {
		return err
	}
	return os.WriteFile(path, file, 0o666)
}
