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

// bar is one row of a chart.
type bar struct {
	label string // of the row
	text  string // the figure, with its unit
	value float64
}

// chart is a set of horizontal bars, best first. Times span decades, so they are drawn
// as dots on a logarithmic axis.
type chart struct {
	title   string
	bars    []bar
	rates   bool     // the values are millions of messages a second, not nanoseconds
	missing []string // labels of rows with no figure at this floor
}

// charts returns every chart, by the name of its file. One that the run has no figures for has no bars.
func (r run) charts() map[string]chart {
	small := filter(r.rows(results.Poll), func(row results.Row) bool {
		return row.Bytes == results.Small && row.Subject != results.Crossing
	})
	large := filter(r.rows(results.Poll), func(row results.Row) bool { return row.Bytes != results.Small })
	return map[string]chart{
		"polling":    chartOfBand("One way, polling, 64 B", small, asTimes),
		"large":      chartOfBand("One way, polling, first 64 B touched", large, asTimes),
		"throughput": chartOfBand("Lossless throughput, 64 B", r.rows(results.Stream, results.Batch), asRates),
		"mixed":      chartOfBand("Lossless throughput, 40 to 240 B", r.rows(results.Mixed, results.Keyed), asRates),
		"blocking":   chartOfBand("One way, blocking, back to back", r.rows(results.Block), asTimes),
		"paced":      chartOfMedians("Blocking at 1 kHz, p50", r.rows(results.Paced)),
		"start":      chartOfMedians("Process start to first message", r.rows(results.Start)),
	}
}

// The values of chart.rates.
const (
	asTimes = false
	asRates = true
)

// chartOfBand charts the rows in the band in which the most of them have a figure.
func chartOfBand(title string, rows []results.Row, rates bool) chart {
	_, floors := medianFloors(rows)
	var best chart
	for _, band := range preferredBands {
		c := chart{title: fmt.Sprintf("%s (floor %s)", title, duration(floors[band])), rates: rates}
		for _, row := range rows {
			figure, found := row.Bands[band]
			switch {
			case !found || !results.Alike(figure.Floor, floors[band]):
				c.missing = append(c.missing, label(row))
			case rates:
				c.bars = append(c.bars, bar{label(row), rate(figure.Time), 1e3 / figure.Time})
			default:
				c.bars = append(c.bars, bar{label(row), duration(figure.Time), figure.Time})
			}
		}
		if len(c.bars) > len(best.bars) {
			best = c
		}
	}
	return best
}

// chartOfMedians charts rows that have no bands.
func chartOfMedians(title string, rows []results.Row) chart {
	c := chart{title: title}
	for _, row := range rows {
		c.bars = append(c.bars, bar{label(row), duration(row.P50), row.P50})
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

// Plot draws the bars and their figures. It implements plot.Plotter.
func (c chart) Plot(canvas draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&canvas)
	style := p.Y.Tick.Label
	style.XAlign = draw.XLeft
	for i := range c.missing {
		canvas.FillText(style, vg.Point{X: canvas.Min.X, Y: y(float64(i))}, "too few slices at this floor")
	}
	for i, b := range c.bars {
		level := y(float64(len(c.missing) + i))
		start := vg.Point{X: canvas.Min.X, Y: level}
		end := vg.Point{X: x(b.value), Y: level}
		line := draw.LineStyle{Color: b.color(), Width: 13}
		if !c.rates {
			line.Width = 1.5
			canvas.DrawGlyph(draw.GlyphStyle{Color: b.color(), Radius: 5, Shape: draw.CircleGlyph{}}, end)
		}
		canvas.StrokeLine2(line, start.X, start.Y, end.X, end.Y)
		canvas.FillText(style, end.Add(vg.Point{X: 9}), b.text)
	}
}

// decadeTicks returns a tick for each power of ten between two times in nanoseconds.
func decadeTicks(low, high float64) (ticks []plot.Tick) {
	for exponent := int(math.Ceil(math.Log10(low) - 1e-9)); math.Pow10(exponent) <= high; exponent++ {
		unit := []string{"ns", "µs", "ms", "s"}[exponent/3]
		ticks = append(ticks, plot.Tick{Value: math.Pow10(exponent), Label: fmt.Sprintf("%g %s", math.Pow10(exponent%3), unit)})
	}
	return ticks
}

// save draws the chart, which must have a bar, into an SVG file.
func (c chart) save(path string) error {
	slices.SortFunc(c.bars, func(a, b bar) int { return cmp.Compare(a.value, b.value) })
	low, high := c.bars[0].value, c.bars[len(c.bars)-1].value
	p := newPlot(c.title)

	// The axis runs past the longest bar, to leave room for its figure.
	if c.rates {
		p.X.Label.Text = "million messages a second; more is better"
		p.X.Min, p.X.Max = 0, 1.2*high
	} else {
		slices.Reverse(c.bars) // the last bar is drawn at the top
		p.X.Label.Text = "logarithmic scale; less is better"
		p.X.Scale = plot.LogScale{}
		p.X.Tick.Marker = plot.TickerFunc(decadeTicks)
		p.X.Min = math.Pow10(int(math.Log10(low)))
		p.X.Max = max(10*p.X.Min, high*math.Pow(high/p.X.Min, 0.2))
	}

	labels := slices.Clone(c.missing)
	for _, b := range c.bars {
		labels = append(labels, b.label)
	}
	p.NominalY(labels...)
	p.X.Padding = 0
	p.X.Label.Padding = 4
	p.Y.Padding = 20
	p.Y.Min, p.Y.Max = -0.6, float64(len(labels))-0.4

	grid := plotter.NewGrid()
	grid.Vertical.Color = gridColor
	grid.Horizontal.Color = nil
	p.Add(grid, c)
	const frameHeight, rowHeight = 76, 22
	return writeSVG(p, vg.Length(frameHeight+rowHeight*len(labels)), path)
}

// newPlot returns an empty plot with a transparent background and no lines on its axes.
func newPlot(title string) *plot.Plot {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.BackgroundColor = nil
	p.Title.Text = title
	p.Title.Padding = 8
	p.Title.TextStyle.Color = ink
	p.Title.TextStyle.Font.Size = 14
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Width = 0
		axis.Tick.Width = 0
		axis.Tick.Length = 0
		axis.Tick.Label.Color = ink
		axis.Tick.Label.Font.Size = 12
		axis.Label.TextStyle.Color = ink
		axis.Label.TextStyle.Font.Size = 11
	}
	return p
}

func writeSVG(p *plot.Plot, height vg.Length, path string) error {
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
