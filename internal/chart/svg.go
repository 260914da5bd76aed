package chart

import (
	"bytes"
	"fmt"
	"html"
	"image/color"
	"strings"
)

// svg is a canvas that becomes an SVG file.
type svg struct{ bytes.Buffer }

func newSVG(width, height float64) canvas {
	s := &svg{}
	fmt.Fprintf(s, `<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %[1]g %[2]g" font-family="sans-serif" font-size="%d">`+"\n",
		width, height, fontSize)
	fmt.Fprintln(s, `<rect width="100%" height="100%" fill="white"/>`)
	return s
}

func coordinates(points []point) string {
	var list strings.Builder
	for _, p := range points {
		fmt.Fprintf(&list, "%.1f,%.1f ", p.x, p.y)
	}
	return list.String()
}

func paint(ink color.NRGBA) string { return fmt.Sprintf("#%02x%02x%02x", ink.R, ink.G, ink.B) }

func (s *svg) stroke(line []point, p pen) {
	dashes := "none"
	if p.dashed {
		dashes = fmt.Sprint(dash, gap)
	}
	fmt.Fprintf(s, `<polyline points="%s" fill="none" stroke="%s" stroke-width="%g" stroke-dasharray="%s"/>`+"\n", coordinates(line), paint(p.ink), p.width, dashes)
}

func (s *svg) fill(outline []point, ink color.NRGBA) {
	fmt.Fprintf(s, `<polygon points="%s" fill="%s" opacity="%.2f"/>`+"\n", coordinates(outline), paint(ink), float64(ink.A)/255)
}

func (s *svg) write(l label) {
	angle := 0
	if l.upright {
		angle = -90
	}
	fmt.Fprintf(s, `<text transform="translate(%.1f %.1f) rotate(%d)" dy="%d" text-anchor="%s">%s</text>`+"\n",
		l.at.x, l.at.y, angle, fontSize/3, []string{"start", "middle", "end"}[int(2*l.anchor)], html.EscapeString(l.text))
}

func (s *svg) encode() ([]byte, error) { return append(s.Bytes(), "</svg>\n"...), nil }
