package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
)

// markedSection matches a section of the page that this command owns.
var markedSection = regexp.MustCompile(`(?s)<!-- begin (\w+) -->.*?<!-- end (\w*) -->`)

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

// printFile shows the run in a JSON file on standard output.
func printFile(path string) error {
	r, err := load(path)
	if err != nil {
		return err
	}
	_, err = fmt.Print(r.terminalText())
	return err
}

// report rewrites the page and the charts in dir from the JSON file there.
func report(dir string) error {
	base := filepath.Join(dir, "performance")
	r, err := load(base + ".json")
	if err != nil {
		return err
	}
	page, err := os.ReadFile(base + ".md")
	if err != nil {
		return err
	}
	filled, err := fill(string(page), r.pageText())
	if err != nil {
		return fmt.Errorf("%s.md: %w", base, err)
	}
	for name, c := range r.charts() {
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

// fill replaces what is between each pair of markers with the section of that name.
func fill(page string, sections map[string]string) (string, error) {
	var err error
	filled := markedSection.ReplaceAllStringFunc(page, func(old string) string {
		match := markedSection.FindStringSubmatch(old)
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
