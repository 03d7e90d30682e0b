// Package webpage has what stepwatt's HTML pages share: their style, their tables and the axes of their charts. A page
// is one file that runs no script and fetches nothing.
package webpage

import (
	_ "embed" // for the template
	"fmt"
	"html/template"
	"io"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

//go:embed common.html
var common string

// Write fills in a page's template, which may use those of common.html. Users' text goes through the function "text".
func Write(out io.Writer, page string, data any) error {
	functions := template.FuncMap{
		"text":    term.Printable,
		"percent": func(fraction float64) string { return fmt.Sprintf("%.5g%%", 100*fraction) },
	}
	parsed, err := template.New("").Funcs(functions).Parse(common + page)
	if err != nil {
		return err
	}
	return parsed.Execute(out, data)
}
