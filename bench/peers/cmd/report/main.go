// Command report turns performance.json into the tables of performance.md and
// the charts beside it. With -print it shows any run in the terminal instead.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
)

// marked matches a section of the page that this command owns.
var marked = regexp.MustCompile(`(?s)<!-- begin (\w+) -->.*?<!-- end (\w*) -->`)

func main() {
	log.SetFlags(0)
	dir := flag.String("dir", "../../docs", "where performance.json and performance.md are")
	file := flag.String("print", "", "print the figures and ratios in this file, and write nothing")
	flag.Parse()
	var err error
	if *file != "" {
		err = printFile(*file)
	} else {
		err = report(*dir)
	}
	if err != nil {
		log.Fatal("report: ", err)
	}
}

func load(path string) (d data, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return d, err
	}
	if err := json.Unmarshal(text, &d.Results); err != nil {
		return d, fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

func report(dir string) error {
	base := filepath.Join(dir, "performance")
	d, err := load(base + ".json")
	if err != nil {
		return err
	}
	page, err := os.ReadFile(base + ".md")
	if err != nil {
		return err
	}
	filled, err := fill(string(page), d.sections())
	if err != nil {
		return fmt.Errorf("%s.md: %w", base, err)
	}
	for name, c := range d.charts() {
		path := base + "-" + name + ".svg"
		if len(c.bars) > 0 {
			err = c.save(path)
		} else {
			log.Printf("no figures for %s", path)
			err = os.RemoveAll(path) // it would show an earlier run
		}
		if err != nil {
			return err
		}
	}
	return os.WriteFile(base+".md", []byte(filled), 0o644)
}

// fill replaces what is between each pair of markers.
func fill(page string, sections map[string]string) (string, error) {
	var err error
	filled := marked.ReplaceAllStringFunc(page, func(old string) string {
		match := marked.FindStringSubmatch(old)
		name := match[1]
		text, found := sections[name]
		if !found {
			err = fmt.Errorf("there is no section called %q", name)
		} else if match[2] != name {
			err = fmt.Errorf("section %q has no end marker", name)
		}
		return fmt.Sprintf("<!-- begin %s -->\n\n%s\n<!-- end %[1]s -->", name, text)
	})
	return filled, err
}
