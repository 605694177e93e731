package main

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/samepage-ipc/samepage/bench/peers/results"
)

func printFile(path string) error {
	d, err := load(path)
	if err != nil {
		return err
	}
	_, err = fmt.Print(d.plainText())
	return err
}

// plainText has the tables that a run has rows for, and the targets that it could measure.
func (d data) plainText() string {
	var text strings.Builder
	add := func(title string, t table) {
		if len(t) > 1 {
			text.WriteString("\n" + title + "\n" + t.aligned())
		}
	}
	add("Polling, one way", byBand(d.rows(results.Poll), duration))
	add("Lossless throughput", byBand(d.rows(results.Stream, results.Mixed, results.Keyed, results.Batch), rate))
	add("Blocking, back to back", byBand(d.rows(results.Block), duration))
	add("Blocking at 1 kHz", d.paced(results.Paced))
	add("Blocking at 20 kHz", d.paced(results.Paced20k))
	add("An idle pair", d.idle())
	add("Process start to first message", d.start())
	if len(d.rows(results.Fanout)) > 0 {
		add("Each extra subscriber", d.fanout())
	}
	add("Targets", targetTable(slices.DeleteFunc(d.targets(), func(t target) bool { return t.cells()[0] == "" })))
	return text.String()
}

// aligned returns the table in padded columns, without Markdown.
func (t table) aligned() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	plain := strings.NewReplacer("`", "", "**", "")
	for _, cells := range t {
		_, _ = fmt.Fprintln(columns, "\t"+plain.Replace(strings.Join(cells, "\t"))) // a Builder cannot fail
	}
	_ = columns.Flush()
	return text.String()
}
