// Package chart draws line charts to PNG or SVG files.
package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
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

// palette starts with the colours of Okabe and Ito, which colour-blind readers can tell apart.
var palette = []color.NRGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}, {230, 159, 0, 255},
	{0, 0, 0, 255}, {86, 180, 233, 255}, {130, 130, 130, 255}, {102, 51, 153, 255},
}

const (
	panelWidth    = 16 * vg.Centimeter
	panelHeight   = 11 * vg.Centimeter
	margin        = 4 * vg.Millimeter
	legendRow     = 5.5 * vg.Millimeter
	legendColumns = 2
)

func format(path string) string { return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")) }

// CheckName reports whether [Save] knows the format of path.
func CheckName(path string) error {
	if f := format(path); f != "png" && f != "svg" {
		return fmt.Errorf("%q must end in .png or .svg", path)
	}
	return nil
}

// Save draws the charts, two to a row.
func Save(path string, charts ...Chart) error {
	if err := CheckName(path); err != nil {
		return err
	}
	rows := 0
	for _, c := range charts {
		rows = max(rows, (len(c.Series)+legendColumns-1)/legendColumns)
	}
	legendHeight := vg.Length(rows)*legendRow + margin
	const columns = 2
	tiles := draw.Tiles{
		Rows: max(1, (len(charts)+columns-1)/columns), Cols: min(max(1, len(charts)), columns),
		PadX: 2 * margin, PadY: margin, PadLeft: margin, PadRight: margin, PadTop: margin,
	}
	canvas, err := draw.NewFormattedCanvas(panelWidth*vg.Length(tiles.Cols), (panelHeight+legendHeight)*vg.Length(tiles.Rows), format(path))
	if err != nil {
		return err
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	for i, c := range charts {
		c.draw(tiles.At(page, i%columns, i/columns), legendHeight)
	}
	var file bytes.Buffer
	if _, err := canvas.WriteTo(&file); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o666)
}

func (c Chart) draw(canvas draw.Canvas, legendHeight vg.Length) {
	p, grid := plot.New(), plotter.NewGrid()
	p.Title.Text, p.Title.Padding = c.Title, margin/2
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 228}, color.Gray{Y: 228}
	p.Add(grid)

	legends := make([]plot.Legend, legendColumns)
	for i := range legends {
		legends[i] = plot.NewLegend()
		legends[i].Top, legends[i].Left, legends[i].Padding = true, true, vg.Millimeter
	}
	shown := 0
	for i, s := range c.Series {
		if thumbnail := c.add(p, s, i); thumbnail != nil {
			legends[shown%legendColumns].Add(" "+s.Name, thumbnail)
			shown++
		}
	}
	c.X.apply(&p.X)
	c.Y.apply(&p.Y)
	p.X.Label.Text = c.X.Label
	panel := draw.Crop(canvas, 1.5*margin, 0, legendHeight, 0)
	p.Draw(panel)

	// The library would reserve room for this label at the axis's arithmetic middle, which is near the top of a logarithmic one.
	upright := p.Y.Label.TextStyle
	upright.Rotation, upright.YAlign = math.Pi/2, draw.YTop
	canvas.FillText(upright, vg.Point{X: canvas.Min.X, Y: panel.Center().Y}, c.Y.Label)

	below := draw.Crop(canvas, 3*margin, 0, 0, legendHeight-canvas.Size().Y-margin/2)
	for i, legend := range legends {
		legend.Draw(draw.Tiles{Rows: 1, Cols: legendColumns}.At(below, i, 0))
	}
}

// add plots the index-th series, and returns its sample for the legend, or nil if nothing of it can be shown.
func (c Chart) add(p *plot.Plot, s Series, index int) plot.Thumbnailer {
	ink, points := palette[index%len(palette)], c.visible(s.X, s.Y)
	if len(points) == 0 {
		return nil
	}
	if outline, top := c.visible(s.X, s.Low), c.visible(s.X, s.High); len(outline) > 1 {
		for i := range top {
			outline = append(outline, top[len(top)-1-i])
		}
		p.Add(&plotter.Polygon{XYs: []plotter.XYs{outline}, Color: color.NRGBA{R: ink.R, G: ink.G, B: ink.B, A: 40}})
	}
	if s.Points || len(points) == 1 {
		shapes := []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}}
		markers := &plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: ink, Radius: 4, Shape: shapes[index%len(shapes)]}}
		p.Add(markers)
		return markers
	}
	line := &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: ink, Width: 1.5}}
	if s.Dashed {
		line.Dashes = []vg.Length{5, 3}
	}
	p.Add(line)
	return line
}

func (c Chart) visible(xs, ys []float64) (points plotter.XYs) {
	for i, y := range ys {
		if c.X.shows(xs[i]) && c.Y.shows(y) {
			points = append(points, plotter.XY{X: xs[i], Y: y})
		}
	}
	return points
}

// shows keeps clear of the ends of float64, so that an axis has room to round outwards.
func (a Axis) shows(v float64) bool { return math.Abs(v) < 1e300 && (!a.Log || v > 1e-300) }

func (a Axis) apply(axis *plot.Axis) {
	if !a.Log || axis.Min > axis.Max { // the second is an axis with no data
		return
	}
	if axis.Max < 2*axis.Min {
		axis.Min, axis.Max = axis.Min/1.5, axis.Max*1.5
	}
	axis.Scale, axis.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
}

// logTicks keeps a readable number of labels on any range. The library's own labels every decade,
// which crowds a range of thirty decades and leaves a range of less than one bare.
func logTicks(low, high float64) (ticks []plot.Tick) {
	decades := math.Log10(high) - math.Log10(low)
	stride := int(decades/9) + 1
	for power := int(math.Floor(math.Log10(low))); power <= int(math.Ceil(math.Log10(high))); power++ {
		for digit := 1; digit <= 9 && power%stride == 0 && (digit == 1 || decades < 7); digit++ {
			tick := plot.Tick{Value: float64(digit) * math.Pow10(power)}
			if digit == 1 || decades < 1 || decades < 2.5 && (digit == 2 || digit == 5) {
				tick.Label = fmt.Sprintf("%.6g", tick.Value)
			}
			ticks = append(ticks, tick)
		}
	}
	return ticks
}
