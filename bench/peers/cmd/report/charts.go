package main

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"os"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

// The background is transparent, and these have contrast on both white and near black.
var (
	ink       = color.RGBA{0x76, 0x7e, 0x88, 0xff}
	oursColor = color.RGBA{0x2f, 0x81, 0xf7, 0xff}
	peerColor = color.RGBA{0x9a, 0xa2, 0xac, 0xff}
	bareColor = color.RGBA{0xd2, 0x99, 0x22, 0xff}
	gridColor = color.NRGBA{0x80, 0x80, 0x80, 0x60}
)

type bar struct {
	label, text string
	value       float64
}

// chart is horizontal bars, best first. Times span decades, so they are drawn
// as dots on a logarithmic axis.
type chart struct {
	title   string
	bars    []bar
	rates   bool
	missing []string // labels of rows with no figure at this floor
}

// charts returns those that the run has rows for, by name.
func (d data) charts() map[string]chart {
	small := slices.DeleteFunc(d.rows(results.Poll), func(r results.Row) bool {
		return r.Bytes != results.Small || r.Subject == results.Crossing
	})
	large := slices.DeleteFunc(d.rows(results.Poll), func(r results.Row) bool { return r.Bytes == results.Small })
	return map[string]chart{
		"polling":    banded("One way, polling, 64 B", small, false),
		"large":      banded("One way, polling, first 64 B touched", large, false),
		"throughput": banded("Lossless throughput, 64 B", d.rows(results.Stream, results.Batch), true),
		"mixed":      banded("Lossless throughput, 40 to 240 B", d.rows(results.Mixed, results.Keyed), true),
		"blocking":   banded("One way, blocking, back to back", d.rows(results.Block), false),
		"paced":      medians("Blocking at 1 kHz, p50", d.rows(results.Paced)),
		"start":      medians("Process start to first message", d.rows(results.Start)),
	}
}

// banded draws the band that the most rows have.
func banded(title string, rows []results.Row, rates bool) chart {
	_, floor := floors(rows)
	best := chart{rates: rates}
	for _, band := range preferred {
		var bars []bar
		var missing []string
		for _, r := range rows {
			figure, found := r.Bands[band]
			switch {
			case !found || !results.Alike(figure.Floor, floor[band]):
				missing = append(missing, label(r))
			case rates:
				bars = append(bars, bar{label(r), rate(figure.Time), 1e3 / figure.Time})
			default:
				bars = append(bars, bar{label(r), duration(figure.Time), figure.Time})
			}
		}
		if len(bars) > len(best.bars) {
			best.title, best.bars = fmt.Sprintf("%s (floor %s)", title, duration(floor[band])), bars
			best.missing = missing
		}
	}
	return best
}

func medians(title string, rows []results.Row) chart {
	c := chart{title: title}
	for _, r := range rows {
		c.bars = append(c.bars, bar{label(r), duration(r.P50), r.P50})
	}
	return c
}

func (b bar) color() color.Color {
	switch {
	case strings.HasPrefix(b.label, results.Default):
		return oursColor
	case strings.HasPrefix(b.label, "bare"):
		return bareColor
	}
	return peerColor
}

// Plot implements plot.Plotter.
func (c chart) Plot(canvas draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&canvas)
	style := p.Y.Tick.Label
	style.XAlign = draw.XLeft
	for i := range c.missing {
		canvas.FillText(style, vg.Point{X: canvas.Min.X, Y: y(float64(i))}, "too few slices at this floor")
	}
	for i, b := range c.bars {
		level := y(float64(len(c.missing) + i))
		start, end := vg.Point{X: canvas.Min.X, Y: level}, vg.Point{X: x(b.value), Y: level}
		line := draw.LineStyle{Color: b.color(), Width: 13}
		if !c.rates {
			line.Width = 1.5
			canvas.DrawGlyph(draw.GlyphStyle{Color: b.color(), Radius: 5, Shape: draw.CircleGlyph{}}, end)
		}
		canvas.StrokeLine2(line, start.X, start.Y, end.X, end.Y)
		canvas.FillText(style, end.Add(vg.Point{X: 9}), b.text)
	}
}

func decades(low, high float64) (ticks []plot.Tick) {
	for exponent := int(math.Ceil(math.Log10(low) - 1e-9)); math.Pow10(exponent) <= high; exponent++ {
		unit := []string{"ns", "µs", "ms", "s"}[exponent/3]
		ticks = append(ticks, plot.Tick{Value: math.Pow10(exponent), Label: fmt.Sprintf("%g %s", math.Pow10(exponent%3), unit)})
	}
	return ticks
}

func (c chart) save(path string) error {
	slices.SortFunc(c.bars, func(a, b bar) int { return cmp.Compare(a.value, b.value) })
	low, high := c.bars[0].value, c.bars[len(c.bars)-1].value

	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.BackgroundColor = nil
	p.Title.Text, p.Title.Padding = c.title, 8
	p.Title.TextStyle.Color, p.Title.TextStyle.Font.Size = ink, 14
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Width, axis.Tick.Width, axis.Tick.Length = 0, 0, 0
		axis.Tick.Label.Color, axis.Label.TextStyle.Color = ink, ink
		axis.Tick.Label.Font.Size, axis.Label.TextStyle.Font.Size = 12, 11
	}
	// Each axis runs past the last bar, to leave room for its figure.
	if c.rates {
		p.X.Min, p.X.Max, p.X.Label.Text = 0, 1.2*high, "million messages a second; more is better"
	} else {
		slices.Reverse(c.bars)
		p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decades)
		p.X.Min, p.X.Label.Text = math.Pow10(int(math.Log10(low))), "logarithmic scale; less is better"
		p.X.Max = max(10*p.X.Min, high*math.Pow(high/p.X.Min, 0.2))
	}
	labels := slices.Clone(c.missing)
	for _, b := range c.bars {
		labels = append(labels, b.label)
	}
	p.NominalY(labels...)
	p.X.Padding, p.X.Label.Padding, p.Y.Padding = 0, 4, 20
	p.Y.Min, p.Y.Max = -0.6, float64(len(labels))-0.4
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = gridColor, nil
	p.Add(grid, c)
	return write(p, vg.Length(76+22*len(labels)), path)
}

func write(p *plot.Plot, height vg.Length, path string) error {
	const width, margin = 580, 6
	canvas := vgsvg.New(width, height)
	p.Draw(draw.Crop(draw.New(canvas), margin, -margin, margin, -margin))
	var svg strings.Builder
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	// Few readers have the font that laid the text out, but these have its widths.
	text := strings.ReplaceAll(svg.String(), "Liberation Sans", "Liberation Sans,Arial,Helvetica,sans-serif")
	return os.WriteFile(path, []byte(text), 0o644)
}
