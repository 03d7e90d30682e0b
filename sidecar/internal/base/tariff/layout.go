package tariff

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The limits of a factor, in a file or in the settings.
const (
	MaxGramsPerKWh = 5000
	MaxPricePerKWh = 1e6
)

// The columns that a site can choose from a file of carbon intensities.
const (
	Direct    = "direct"
	LifeCycle = "life cycle"
	Actual    = "actual"
	Forecast  = "forecast"
)

// timing is how a layout dates its rows.
type timing int

const (
	startOnly   timing = iota // the first cell is the start
	halfHours                 // likewise, and each row lasts for half an hour
	startAndEnd               // the first two cells
	interval                  // the first cell is "start - end"
)

// layout says how to read the rows of one file.
type layout struct {
	quantity     Quantity
	header       []string // nil if the file has none
	width        int
	timing       timing
	clock        clock
	value        int     // the index of the factor's cell
	kWhPerUnit   float64 // 1000 for a factor by the MWh
	decimalComma bool    // may be used
	decimalMark  byte    // of the rows so far, or 0
	currency     string
	source       string
	// same has the cells that must agree in all rows, by index, with their text in the first row.
	same map[int]string
	area int // the index of a cell in same that names the grid, or 0
}

// simplified is a heading without the differences between versions of a download.
var simplified = strings.NewReplacer("₂", "2", "(lca)", "(life cycle)", "[", "(", "]", ")")

// layoutOf recognises a file by its first line.
func layoutOf(cells []string, want request) (*layout, error) {
	l := &layout{quantity: want.quantity, header: slices.Clone(cells), width: len(cells), kWhPerUnit: 1}
	l.same = map[int]string{}
	l.clock.zone = zoneIn(cells[0])
	var names headings
	for _, cell := range cells {
		names = append(names, simplified.Replace(strings.ToLower(cell)))
	}
	switch {
	case len(names) == 1, names[len(names)-1] == "" && !startsWithDigit(names[0]):
		return nil, errors.New("it is neither the columns' headings nor a row; remove it, or start it with #")
	case slices.IndexFunc(names, timeHeading.MatchString) > 0 && !timeHeading.MatchString(names[0]):
		return nil, errors.New("the time must be the first column")
	case strings.HasPrefix(names[0], "mtu"):
		return l, l.fromENTSOE(names)
	case names.find("carbon intensity", "(direct)") > 0, names.find("carbon intensity", "(life cycle)") > 0:
		return l, l.fromElectricityMaps(names, want.column)
	case names.find("actual carbon intensity") > 0:
		return l, l.fromUK(names, want.column)
	}
	return l, l.fromPlain(names)
}

var timeHeading = regexp.MustCompile(`^(date|time|mtu|start|from)`)

func startsWithDigit(cell string) bool { return cell != "" && cell[0] >= '0' && cell[0] <= '9' }

type headings []string

// find gives the index of the first heading that holds all the parts, or -1.
func (h headings) find(parts ...string) int {
	return slices.IndexFunc(h, func(name string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(name, part) })
	})
}

// mustAgree requires all rows to have the same text in a column, if the file has it.
func (l *layout) mustAgree(index int) {
	if index > 0 {
		l.same[index] = ""
	}
}

var errNotPrices = errors.New("it holds carbon intensities, but is given as price_file")

func (l *layout) fromElectricityMaps(names headings, column string) error {
	l.value = names.find("carbon intensity", "("+column+")")
	l.area = max(0, names.find("zone id"))
	l.mustAgree(l.area)
	l.source = "Electricity Maps, " + column
	switch {
	case l.quantity != Carbon:
		return errNotPrices
	case column != Direct && column != LifeCycle:
		return fmt.Errorf("it has two carbon intensities; set carbon_column to %q or %q", Direct, LifeCycle)
	case l.value < 0:
		return fmt.Errorf("it has no column for carbon_column = %q", column)
	}
	return nil
}

func (l *layout) fromUK(names headings, column string) error {
	if column != Forecast {
		column = Actual
	}
	l.timing = halfHours
	l.value = names.find(column + " carbon intensity")
	l.source = "UK Carbon Intensity, " + column
	switch {
	case l.quantity != Carbon:
		return errNotPrices
	case l.value < 0:
		return fmt.Errorf("it has no column for carbon_column = %q", column)
	}
	return nil
}

func (l *layout) fromENTSOE(names headings) error {
	l.timing = interval
	l.value = names.find("day-ahead", "price")
	l.area = max(0, slices.Index(names, "area"))
	l.mustAgree(l.area)
	l.mustAgree(slices.Index(names, "sequence"))
	l.mustAgree(slices.Index(names, "currency"))
	l.source = "ENTSO-E day-ahead"
	oldArea := names.find("bzn|")
	if oldArea > 0 {
		l.source += ", " + areaName(l.header[oldArea])
	}
	switch {
	case l.value < 0:
		return errors.New("it has no column of day-ahead prices")
	case l.quantity != Cost:
		return errors.New("it holds prices, but is given as carbon_file")
	case l.clock.zone == nil:
		return fmt.Errorf("%.40q names none of the time zones %s", l.header[0], zoneNames)
	case !strings.Contains(names[l.value], "/mwh"):
		return fmt.Errorf("%.60q does not say that the prices are for a MWh", l.header[l.value])
	}
	return l.readUnit()
}

func areaName(cell string) string { return cell[strings.LastIndex(cell, "|")+1:] }

func (l *layout) fromPlain(names headings) error {
	l.value = len(names) - 1
	hasHeader := !startsWithDigit(names[0])
	hasEnds := len(names) == 3 && (!hasHeader || names[1] == "to" || strings.Contains(names[1], "end"))
	if hasEnds {
		l.timing = startAndEnd
	} else if len(names) != 2 {
		return errors.New("the columns are not time,value or start,end,value, " +
			"nor those of Electricity Maps, UK Carbon Intensity or ENTSO-E")
	}
	if !hasHeader {
		l.header = nil
		return nil
	}
	if endHeading.MatchString(names[0]) {
		return fmt.Errorf("%.40q seems to give the end of each row, but this column must be its start", l.header[0])
	}
	saysCarbon := names[l.value:].find("co2") == 0 || names[l.value:].find("carbon") == 0
	if l.quantity == Cost && saysCarbon {
		return errNotPrices
	}
	if l.quantity == Carbon && names[l.value:].find("price") == 0 {
		return errors.New("it holds prices, but is given as carbon_file")
	}
	return l.readUnit()
}

var (
	unitPattern     = regexp.MustCompile(`(?i)([^\s(\[_/]*)(?:\s*/\s*|[ _]per[ _]|[ _(\[]*)([km])wh`)
	currencyPattern = regexp.MustCompile(`^([A-Z]{3}|€|£)$`)
	// otherUnit matches what would be off by a factor: pounds, tonnes, cents, pence, Rappen and öre.
	otherUnit = regexp.MustCompile(`(?i)^(lbs?|t|(euro?|€)?(c|cts?|cents?)€?|¢|p|pence|rp|[öøo]re)\.?(co2e?q?)?$`)
	// bareUnit matches such a unit, or kilograms, in a heading that does not say for how much energy.
	bareUnit = regexp.MustCompile(`(?i)(^|[\s(\[_])(kg|lbs?|ct|cents?|¢|pence|öre|øre)(co2e?q?)?($|[\s)\]_])`)
	// endHeading matches the heading of times at which rows end.
	endHeading = regexp.MustCompile(`(^|[^a-z])end(ing|time)?($|[^a-z])`)
)

// readUnit takes the unit from the heading of the factors, if it has one, such as "EUR/MWh" or "gco2_kwh".
func (l *layout) readUnit() error {
	heading := l.header[l.value]
	unit := unitPattern.FindStringSubmatch(heading)
	const wrongUnit = "the unit in %.60q is not grams for a kWh, nor whole currency for a kWh or a MWh"
	if unit == nil && bareUnit.MatchString(heading) {
		return fmt.Errorf(wrongUnit, heading)
	}
	if unit == nil {
		return nil
	}
	perMWh := strings.EqualFold(unit[2], "m")
	inKilograms := strings.Contains(strings.ToLower(heading), "kg")
	switch {
	case otherUnit.MatchString(unit[1]), l.quantity == Carbon && perMWh != inKilograms:
		return fmt.Errorf(wrongUnit, heading)
	case l.quantity == Cost && perMWh:
		l.kWhPerUnit = 1000
	}
	if l.quantity == Cost && currencyPattern.MatchString(unit[1]) {
		l.currency = unit[1]
	}
	return nil
}

func (l *layout) isHeader(cells []string) bool {
	return slices.EqualFunc(cells, l.header, strings.EqualFold)
}

func (l *layout) parseRow(cells []string) (r row, err error) {
	if timeHeading.MatchString(strings.ToLower(cells[0])) {
		return r, errors.New("it has other headings than the first line; remove a title, or start it with #")
	}
	if len(cells) != l.width {
		return r, fmt.Errorf("it has %d cells, but the first line has %d", len(cells), l.width)
	}
	r.value, err = l.parseValue(cells[l.value])
	if err != nil {
		return r, err
	}
	r.start, r.end, err = l.parseTimes(cells)
	if errors.Is(err, errNoSuchTime) && math.IsNaN(r.value) {
		return row{end: skipped}, nil // older downloads have an empty row for the hour that March lacks
	} else if err != nil {
		return r, err
	}
	if math.IsNaN(r.value) {
		return r, nil
	}
	return r, l.checkSame(cells)
}

// skipped is the end of a row that stands for no time.
const skipped = -1

func (l *layout) checkSame(cells []string) error {
	for index, cell := range cells {
		first, mustAgree := l.same[index]
		switch {
		case !mustAgree || cell == "":
		case first == "":
			l.same[index] = cell
		case cell != first:
			const format = "its %.40s is %.40q, but earlier rows have %.40q; a file may hold only one"
			return fmt.Errorf(format, l.header[index], cell, first)
		}
	}
	return nil
}

func (l *layout) parseTimes(cells []string) (start, end int64, err error) {
	switch l.timing {
	case interval:
		return l.clock.interval(cells[0])
	case startAndEnd:
		return l.clock.between(cells[0], cells[1])
	}
	start, err = l.clock.start(cells[0])
	return start, start + hour/2, err
}

var noValue = []string{"", "-", "n/e", "n/a", "na", "nan", "null"}

// parseValue gives NaN for a cell that says that there is no value.
func (l *layout) parseValue(cell string) (float64, error) {
	if slices.Contains(noValue, strings.ToLower(cell)) {
		return math.NaN(), nil
	}
	text := strings.Replace(cell, "−", "-", 1)
	if l.decimalComma {
		text = strings.Replace(text, ",", ".", 1)
	}
	value, err := strconv.ParseFloat(text, 64)
	value /= l.kWhPerUnit
	switch {
	case err == nil && !l.keepsDecimalMark(cell):
		return 0, fmt.Errorf("%.40q has another decimal mark than earlier rows; leave out any mark for thousands", cell)
	case err != nil || strings.ContainsAny(text, "nNxX_"): // ParseFloat also takes Inf, 0x1p4 and 1_0
		return 0, fmt.Errorf("%.40q is not a number", cell)
	case l.quantity == Carbon && (value < 0 || value > MaxGramsPerKWh):
		return 0, fmt.Errorf("%.40s is not a carbon intensity from 0 to %d g/kWh", cell, MaxGramsPerKWh)
	case math.Abs(value) > MaxPricePerKWh:
		return 0, fmt.Errorf("%.40s is beyond the limit of %.0f for the price of a kWh", cell, MaxPricePerKWh)
	}
	return value, nil
}

// keepsDecimalMark catches a point or a comma between thousands, which would pass for a decimal mark.
func (l *layout) keepsDecimalMark(number string) bool {
	at := strings.IndexAny(number, ".,")
	if at < 0 {
		return true
	}
	l.decimalMark = cmp.Or(l.decimalMark, number[at])
	return number[at] == l.decimalMark
}

// series puts the file's rows in order.
func (l *layout) series(rows []row) (*series, error) {
	if l.timing == startOnly {
		if err := addEnds(rows); err != nil {
			return nil, err
		}
	}
	rows, err := withoutOverlaps(rows)
	if err != nil {
		return nil, err
	}
	s := &series{rows: rows, source: l.source, currency: l.currency}
	if l.same[l.area] != "" {
		s.source += ", " + areaName(l.same[l.area])
	}
	for index, text := range l.same {
		if strings.EqualFold(l.header[index], "currency") && text != "" {
			s.currency = text
		}
	}
	return s, nil
}
