package chart

import (
	"image/color"
	"math"
	"slices"
	"strings"
)

// The layout, in pixels.
const (
	panelWidth, panelHeight = 620.0, 420.0 // without the legend
	left, right             = 84, 28
	top, bottom             = 36, 62
	legendRow               = 20
	legendColumns           = 2
)

// palette starts with the colours of Okabe and Ito, which colour-blind readers can tell apart.
var palette = []color.NRGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}, {230, 159, 0, 255},
	{0, 0, 0, 255}, {86, 180, 233, 255}, {130, 130, 130, 255}, {102, 51, 153, 255},
}

var (
	gridPen = pen{ink: color.NRGBA{228, 228, 228, 255}, width: 1}
	axisPen = pen{ink: color.NRGBA{A: 255}, width: 1}
)

// panel draws one chart at its place on a canvas.
type panel struct {
	Chart
	canvas
	corner   point
	from, to point // the bottom left and top right of the plotted area
	x, y     *scale
}

func newPanel(page canvas, c Chart, corner point) panel {
	p := panel{
		Chart: c, canvas: page, corner: corner, x: newScale(c.X), y: newScale(c.Y),
		from: point{corner.x + left, corner.y + panelHeight - bottom}, to: point{corner.x + panelWidth - right, corner.y + top},
	}
	for _, s := range c.Series {
		for _, v := range slices.Concat(c.visible(s.X, s.Y), c.visible(s.X, s.Low), c.visible(s.X, s.High)) {
			p.x.include(v.x)
			p.y.include(v.y)
		}
	}
	p.x.pad()
	p.y.pad()
	return p
}

// visible returns the pairs of values that both axes can show.
func (c Chart) visible(xs, ys []float64) (values []point) {
	for i, y := range ys {
		if c.X.shows(xs[i]) && c.Y.shows(y) {
			values = append(values, point{xs[i], y})
		}
	}
	return values
}

func (p panel) across(x float64) float64 { return p.from.x + p.x.place(x)*(p.to.x-p.from.x) }
func (p panel) up(y float64) float64     { return p.from.y + p.y.place(y)*(p.to.y-p.from.y) }

func (p panel) pixels(xs, ys []float64) []point {
	points := p.visible(xs, ys)
	for i, v := range points {
		points[i] = point{p.across(v.x), p.up(v.y)}
	}
	return points
}

func (p panel) draw() {
	p.drawAxes()
	shown := 0
	for i, s := range p.Series {
		points := p.pixels(s.X, s.Y)
		if len(points) == 0 {
			continue
		}
		ink := palette[i%len(palette)]
		band, high := p.pixels(s.X, s.Low), p.pixels(s.X, s.High)
		slices.Reverse(high)
		if len(band) > 1 {
			p.fill(append(band, high...), color.NRGBA{ink.R, ink.G, ink.B, 40})
		}

		key := point{p.from.x + float64(shown%legendColumns)*(p.to.x-p.from.x)/legendColumns, p.corner.y + panelHeight + float64(shown/legendColumns)*legendRow}
		shown++
		p.write(label{text: s.Name, at: point{key.x + 32, key.y}})
		if s.Points || len(points) == 1 {
			for _, at := range append(points, point{key.x + 12, key.y}) {
				p.fill(marker(at, i), ink)
			}
		} else {
			p.stroke(points, pen{ink, 2, s.Dashed})
			p.stroke([]point{key, {key.x + 25, key.y}}, pen{ink, 2, s.Dashed})
		}
	}
}

func (p panel) drawAxes() {
	for _, t := range p.x.ticks() {
		x := p.across(t.value)
		p.stroke([]point{{x, p.from.y}, {x, p.to.y}}, gridPen)
		p.write(label{text: t.text, at: point{x, p.from.y + 14}, anchor: 0.5})
	}
	for _, t := range p.y.ticks() {
		y := p.up(t.value)
		p.stroke([]point{{p.from.x, y}, {p.to.x, y}}, gridPen)
		p.write(label{text: t.text, at: point{p.from.x - 6, y}, anchor: 1})
	}
	p.stroke([]point{{p.from.x, p.to.y}, p.from, {p.to.x, p.from.y}}, axisPen)
	middle := point{(p.from.x + p.to.x) / 2, (p.from.y + p.to.y) / 2}
	lines := strings.Split(p.Title, "\n") // there is room for two
	for i, line := range lines {
		p.write(label{text: line, at: point{middle.x, p.corner.y + top*(float64(i)+0.5)/float64(len(lines))}, anchor: 0.5})
	}
	p.write(label{text: p.X.Label, at: point{middle.x, p.from.y + 35}, anchor: 0.5})
	p.write(label{text: p.Y.Label, at: point{p.corner.x + 14, middle.y}, anchor: 0.5, upright: true})
}

// marker returns the outline of a disc, a diamond or a triangle, as the series' index picks.
func marker(centre point, index int) (outline []point) {
	const radius = 5.5
	corners := []int{24, 4, 3}[index%3]
	for i := range corners {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(corners))
		outline = append(outline, point{centre.x + radius*sin, centre.y - radius*cos})
	}
	return outline
}
