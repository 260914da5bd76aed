package chart

import (
	"bytes"
	"cmp"
	"image/color"
	"math"

	"git.sr.ht/~sbinet/gg"
	"golang.org/x/image/font/gofont/goregular"
)

// raster is a canvas that becomes a PNG file.
type raster struct {
	*gg.Context
	fontError error
}

func newRaster(width, height float64) canvas {
	r := raster{Context: gg.NewContext(int(width), int(height))}
	r.SetColor(color.White)
	r.Clear()
	r.fontError = r.LoadFontFaceFromBytes(goregular.TTF, fontSize)
	return r
}

func (r raster) trace(points []point, ink color.NRGBA) {
	r.SetColor(ink)
	for _, p := range points {
		r.LineTo(p.x, p.y)
	}
}

func (r raster) stroke(line []point, p pen) {
	r.trace(line, p.ink)
	r.SetLineWidth(p.width)
	r.SetDash()
	if p.dashed {
		r.SetDash(dash, gap)
	}
	r.Stroke()
}

func (r raster) fill(outline []point, ink color.NRGBA) {
	r.trace(outline, ink)
	r.Fill()
}

func (r raster) write(l label) {
	r.Push()
	defer r.Pop()
	if l.upright {
		r.RotateAbout(-math.Pi/2, l.at.x, l.at.y)
	}
	r.SetColor(color.Black)
	width, _ := r.MeasureString(l.text)
	r.DrawString(l.text, math.Round(l.at.x-l.anchor*width), math.Round(l.at.y+fontSize/3)) // whole pixels keep it sharp
}

func (r raster) encode() ([]byte, error) {
	var file bytes.Buffer
	err := cmp.Or(r.fontError, r.EncodePNG(&file))
	return file.Bytes(), err
}
