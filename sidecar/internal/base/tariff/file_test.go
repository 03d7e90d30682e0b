package tariff

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"
)

const (
	mapsHeader = "Datetime (UTC),Country,Zone name,Zone id,Carbon intensity gCO₂eq/kWh (direct)," +
		"Carbon intensity gCO₂eq/kWh (Life cycle),Carbon-free energy percentage (CFE%)," +
		"Renewable energy percentage (RE%),Data source,Data estimated,Data estimation method\n"
	maps = mapsHeader + "2026-01-31 00:00:00,Sweden,Sweden,SE,2.5,30,99,70,entsoe.eu,false,\n" +
		"2026-01-31 01:00:00,Sweden,Sweden,SE,3.5,40,99,70,entsoe.eu,false,\n"
	uk = "Datetime (UTC),Actual Carbon Intensity (gCO2/kWh),Forecast Carbon Intensity (gCO2/kWh),Index\n" +
		"2026-07-01T00:00Z,100,110,low\n2026-07-01T00:30Z,,120,low\n2026-07-01T01:00Z,200,130,moderate\n"
	oldENTSOEHeader = `"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|DE-LU"` + "\n"
	newENTSOEHeader = `"MTU (CET/CEST)","Area","Sequence","Day-ahead Price (EUR/MWh)","Intraday Period (CET/CEST)",` +
		`"Intraday Price (EUR/MWh)"` + "\n"
)

// oldENTSOE and newENTSOE take rows such as "start - end|price".
func oldENTSOE(rows ...string) string { return entsoe(oldENTSOEHeader, `"%s","%s","EUR",""`, rows) }

func newENTSOE(rows ...string) string {
	return entsoe(newENTSOEHeader, `"%s","BZN|DE-LU","Sequence 1","%s","",""`, rows)
}

func entsoe(text, format string, rows []string) string {
	for _, row := range rows {
		times, price, _ := strings.Cut(row, "|")
		text += fmt.Sprintf(format+"\n", times, price)
	}
	return text
}

// spelled lists a series' rows as "start+minutes=value", in UTC.
func spelled(s *series) string {
	var rows []string
	for _, r := range s.rows {
		start := time.Unix(0, r.start).UTC().Format("01-02T15:04")
		rows = append(rows, fmt.Sprintf("%s+%g=%.6g", start, time.Duration(r.end-r.start).Minutes(), r.value))
	}
	return strings.Join(rows, " ")
}

var (
	carbon = request{quantity: Carbon}
	prices = request{quantity: Cost}
)

func column(name string) request { return request{quantity: Carbon, column: name} }

type readCase struct {
	name string
	want request
	text string
	rows string
}

func checkRows(t *testing.T, cases []readCase) {
	t.Helper()
	for _, c := range cases {
		s, err := parse([]byte(c.text), c.want)
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
		} else if spelled(s) != c.rows {
			t.Errorf("%s:\n got %s\nwant %s", c.name, spelled(s), c.rows)
		}
	}
}

var layouts = []readCase{
	{"direct", column(Direct), maps, "01-31T00:00+60=2.5 01-31T01:00+60=3.5"},
	{"life cycle", column(LifeCycle), maps, "01-31T00:00+60=30 01-31T01:00+60=40"},
	{"older names", column(LifeCycle), strings.NewReplacer("Life cycle", "LCA", "intensity", "Intensity").Replace(maps),
		"01-31T00:00+60=30 01-31T01:00+60=40"},
	{"UK", carbon, uk, "07-01T00:00+30=100 07-01T01:00+30=200"},
	{"UK forecast", column(Forecast), uk, "07-01T00:00+30=110 07-01T00:30+30=120 07-01T01:00+30=130"},
	{"old ENTSO-E", prices,
		oldENTSOE("02.01.2019 00:00 - 02.01.2019 01:00|-4.08", "02.01.2019 01:00 - 02.01.2019 02:00|n/e"),
		"01-01T23:00+60=-0.00408"},
	{"new ENTSO-E", prices, newENTSOE("02/07/2026 00:00:00 - 02/07/2026 00:15:00|90.5"), "07-01T22:00+15=0.0905"},
	{"a unit", prices, "time,price (EUR/MWh)\n2026-01-31T00:00+01:00,80\n", "01-30T23:00+60=0.08"},
	{"a unit in a name", prices, "time,price_eur_mwh\n2026-01-31T00:00Z,80\n", "01-31T00:00+60=0.08"},
	{"a unit alone", prices, "time,Price (MWh)\n2026-01-31T00:00Z,80\n", "01-31T00:00+60=0.08"},
	{"grams in a name", carbon, "time,gco2_kwh\n2026-01-31T00:00Z,80\n", "01-31T00:00+60=80"},
	{"ends", prices, "start,end,value\n2026-01-01T00:00Z,2026-01-03T00:00Z,0.3\n", "01-01T00:00+2880=0.3"},
	{"a row left out", carbon, twoHours + "2026-01-31T03:00Z,5\n",
		"01-31T00:00+60=100 01-31T01:00+60=300 01-31T03:00+60=5"},
	{"hours, then quarters", carbon, twoHours + "2026-01-31T02:00Z,5\n2026-01-31T02:15Z,6\n",
		"01-31T00:00+60=100 01-31T01:00+60=300 01-31T02:00+15=5 01-31T02:15+15=6"},
	{"days", carbon, "date (UTC),value\n2026-01-01,1\n2026-01-02,2\n2026-01-04,4\n",
		"01-01T00:00+1440=1 01-02T00:00+1440=2 01-04T00:00+1440=4"},
}

func TestEachLayoutIsRead(t *testing.T) { checkRows(t, layouts) }

const (
	hoursOfSpring = "03-29T00:00+60=0.001 03-29T01:00+60=0.002"
	hoursOfAutumn = "10-24T23:00+60=0.001 10-25T00:00+60=0.002 10-25T01:00+60=0.003 10-25T02:00+60=0.004"
)

var clockChanges = []readCase{
	{"old, spring", prices, oldENTSOE("29.03.2026 01:00 - 29.03.2026 02:00|1", "29.03.2026 02:00 - 29.03.2026 03:00|",
		"29.03.2026 03:00 - 29.03.2026 04:00|2"), hoursOfSpring},
	{"old, autumn", prices, oldENTSOE("25.10.2026 01:00 - 25.10.2026 02:00|1", "25.10.2026 02:00 - 25.10.2026 03:00|2",
		"25.10.2026 02:00 - 25.10.2026 03:00|3", "25.10.2026 03:00 - 25.10.2026 04:00|4"), hoursOfAutumn},
	{"new, spring", prices, newENTSOE("29/03/2026 01:45:00 (CET) - 29/03/2026 03:00:00 (CEST)|1",
		"29/03/2026 03:00:00 (CEST) - 29/03/2026 03:15:00|2"), "03-29T00:45+15=0.001 03-29T01:00+15=0.002"},
	{"new, spring, unmarked", prices, newENTSOE("29/03/2026 01:45:00 - 29/03/2026 03:00:00|1"), "03-29T00:45+15=0.001"},
	{"new, autumn", prices, newENTSOE("25/10/2026 01:45:00 - 25/10/2026 02:00:00 (CEST)|1",
		"25/10/2026 02:45:00 (CEST) - 25/10/2026 02:00:00 (CET)|2",
		"25/10/2026 02:00:00 (CET) - 25/10/2026 02:15:00 (CET)|3",
		"25/10/2026 02:45:00 (CET) - 25/10/2026 03:00:00|4"),
		"10-24T23:45+15=0.001 10-25T00:45+15=0.002 10-25T01:00+15=0.003 10-25T01:45+15=0.004"},
	{"offsets, spring", prices, "2026-03-29T01:00+01:00,0.001\n2026-03-29T03:00+02:00,0.002\n", hoursOfSpring},
	{"a heading's zone, autumn", prices, "time (CET/CEST),value\n2026-10-25 01:00,0.001\n2026-10-25 02:00,0.002\n" +
		"2026-10-25 02:00,0.003\n2026-10-25 03:00,0.004\n", hoursOfAutumn},
	{"the newest first, autumn", prices, "time (CET/CEST),value\n2026-10-25 03:00,0.004\n2026-10-25 02:00,0.003\n" +
		"2026-10-25 02:00,0.002\n2026-10-25 01:00,0.001\n", hoursOfAutumn},
	{"days", prices, "day (CET/CEST),value\n2026-03-28,1\n2026-03-29,2\n2026-03-30,3\n",
		"03-27T23:00+1440=1 03-28T23:00+1380=2 03-29T22:00+1440=3"},
}

func TestBothChangesOfTheClocksComeOutRight(t *testing.T) { checkRows(t, clockChanges) }

// yearOfQuarters is ENTSO-E's file for 2026, without marks, by the system's own rules for the zone. The nth
// quarter-hour costs n for a MWh.
func yearOfQuarters(t testing.TB) (text string, start time.Time) {
	t.Helper()
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	const stamp = "02/01/2006 15:04:05"
	start = time.Date(2026, 1, 1, 0, 0, 0, 0, berlin)
	var file strings.Builder
	file.WriteString(newENTSOEHeader)
	for n, from := 0, start; from.Year() == 2026; n++ {
		to := from.Add(15 * time.Minute)
		const format = `"%s - %s","BZN|DE-LU","Sequence 1","%d","",""` + "\n"
		fmt.Fprintf(&file, format, from.Format(stamp), to.Format(stamp), n)
		from = to
	}
	return file.String(), start
}

func TestAYearOfLocalTimesHasEachQuarterOnce(t *testing.T) {
	text, start := yearOfQuarters(t)
	s, err := parse([]byte(text), prices)
	if err != nil || len(s.rows) != 365*96 {
		t.Fatal(err)
	}
	for n, r := range s.rows {
		if r.start != start.UnixNano()+int64(n)*hour/4 || r.end != r.start+hour/4 || r.value != float64(n)/1000 {
			t.Fatalf("quarter %d is %s", n, spelled(&series{rows: []row{r}}))
		}
	}
	if s.source != "ENTSO-E day-ahead, DE-LU" || s.currency != "EUR" {
		t.Errorf("it is from %q, in %q", s.source, s.currency)
	}
}

func BenchmarkReadingAYearOfQuarters(b *testing.B) {
	text, _ := yearOfQuarters(b)
	settings := Settings{Files: Files{PriceFile: saved(b, text)}}
	for b.Loop() {
		loaded(b, settings)
	}
}

func TestAFileIsTheSameHoweverItWasSaved(t *testing.T) {
	const plain = "time,value\n2026-01-31T00:00Z,100.5\n2026-01-31T01:00Z,300\n"
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+plain)))
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	var cases []readCase
	for name, text := range map[string]string{
		"Windows":       "\ufeff" + replaced("\n", "\r\n"),
		"UTF-16":        string(wide),
		"semicolons":    replaced(",", ";", ".", ","),
		"tabs":          replaced(",", "\t"),
		"spaces":        replaced(",", " , "),
		"blank lines":   replaced("\n", "\n\n,\n"),
		"a comment":     "# from the supplier\n" + plain,
		"no header":     replaced("time,value\n", ""),
		"joined twice":  plain + plain,
		"other stamps":  replaced("T00:00Z", " 00:00:00 UTC", "T01:00Z", "T02:00:00.000+0100"),
		"Unix time":     replaced("2026-01-31T00:00Z", "1769817600", "2026-01-31T01:00Z", "1769821200"),
		"out of order":  "2026-01-31T01:00Z,300\n2026-01-31T00:00Z,100.5",
		"empty columns": replaced("\n", ",,\n"),
	} {
		cases = append(cases, readCase{name, carbon, text, "01-31T00:00+60=100.5 01-31T01:00+60=300"})
	}
	checkRows(t, cases)
}

var mistakes = []struct {
	want       request
	text, says string
}{
	{carbon, "", ": it has no rows"},
	{carbon, "time,value\n2026-01-31T00:00Z,\n", ": none of its rows has a value"},
	{carbon, twoHours + "2026-01-31T02:00Z,lots\n", `:4: "lots" is not a number`},
	{carbon, twoHours + "2026-01-31T02:00Z,Inf\n", `:4: "Inf" is not a number`},
	{carbon, twoHours + "2026-01-31T02:00Z,-1\n", ":4: -1 is not a carbon intensity from 0 to 5000"},
	{carbon, twoHours + "2026-01-31T02:00Z,1,5\n", ":4: it has 3 cells, but the first line has 2"},
	{carbon, twoHours + "2026-01-31 02:00,1\n", `:4: "2026-01-31 02:00" has no time zone`},
	{carbon, twoHours + "01/02/2026 02:00 UTC,1\n", `:4: "01/02/2026 02:00 UTC" is not a time`},
	{carbon, twoHours + "2026-01-31T00:00Z,7\n", ":4: it gives another value than line 2 for 2026-01-31T00:00:00Z"},
	{carbon, twoHours + "\"2026\n", ":4: extraneous or missing \""},
	{carbon, twoHours + strings.Repeat("9", maxLine+1), ":4: not a line of CSV text"},
	{carbon, "PK\x03\x04\x00\x00", ":1: not a line of CSV text"},
	{carbon, "Our grid\n" + twoHours, ":1: it is neither the columns' headings nor a row"},
	{carbon, "sep=,\n" + twoHours, ":1: it is neither the columns' headings nor a row"},
	{carbon, ",time,value\n", ":1: the time must be the first column"},
	{carbon, "2026-01-31T00:00Z;99,5\n2026-01-31T01:00Z;1.095\n", `:2: "1.095" has another decimal mark`},
	{carbon, "a,b,c,d\n", ":1: the columns are not time,value"},
	{carbon, "time,kgCO2/kWh\n", ":1: the unit in"},
	{carbon, "2026-01-01T00:00Z,1\n2026-02-01T00:00Z,2\n", ":2: the rows are at least 744h0m0s apart"},
	{carbon, maps, `:1: it has two carbon intensities; set carbon_column to "direct" or "life cycle"`},
	{column(Direct), strings.Replace(maps, "SE,3.5", "NO,3.5", 1),
		`:3: its Zone id is "NO", but earlier rows have "SE"`},
	{carbon, oldENTSOEHeader, ":1: it holds prices, but is given as carbon_file"},
	{prices, uk, ":1: it holds carbon intensities, but is given as price_file"},
	{prices, "time,ct/kWh\n", ":1: the unit in"},
	{prices, "time,prix (c€/kWh)\n", ":1: the unit in"},
	{prices, "time,Eurocent/kWh\n", ":1: the unit in"},
	{prices, "time,Rp./kWh\n", ":1: the unit in"},
	{prices, "time,price_ct_kwh\n", ":1: the unit in"},
	{prices, "time,Price (cents)\n", ":1: the unit in"},
	{carbon, "time,co2_kg_kwh\n", ":1: the unit in"},
	{carbon, "time,kgCO2e\n", ":1: the unit in"},
	{prices, "Hour ending (UTC),price\n", `:1: "Hour ending (UTC)" seems to give the end of each row`},
	{carbon, "Our grid, 2026\n" + twoHours, ":2: it has other headings than the first line"},
	{carbon, "value,time\n", ":1: the time must be the first column"},
	{carbon, "time,zone,value\n", ":1: the columns are not time,value"},
	{prices, "start,end,value\n2026-01-02T00:00Z,2026-01-01T00:00Z,1\n", ":2: its end"},
	{prices, oldENTSOE("29.03.2026 02:00 - 29.03.2026 03:00|5"),
		`:2: "29.03.2026 02:00": the clocks skipped that time`},
	{prices, strings.Replace(oldENTSOEHeader, "CET/CEST", "MSK", 1), `:1: "MTU (MSK)" names none of the time zones`},
	{prices, strings.Replace(newENTSOE("01/01/2026 00:00 - 01/01/2026 01:00|1",
		"01/01/2026 01:00 - 01/01/2026 02:00|1"),
		"Sequence 1", "Sequence 2", 1), `:3: its Sequence is "Sequence 1", but earlier rows have "Sequence 2"`},
	{request{quantity: Cost, currency: "SEK"}, oldENTSOE("01.01.2026 00:00 - 01.01.2026 01:00|1"),
		": its prices are in EUR, but the currency is set to SEK"},
}

func TestAMistakeNamesItsLineAndCause(t *testing.T) {
	for _, m := range mistakes {
		m.want.path = saved(t, m.text)
		_, err := readFile(m.want)
		if err == nil || !strings.HasPrefix(err.Error(), m.want.path+m.says) {
			t.Errorf("%.80q gave %v, want %s", m.text, err, m.says)
		}
	}
}

func TestWhatIsNoSmallFileIsRefusedUnread(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	huge := saved(t, "")
	if syscall.Mkfifo(pipe, 0o600) != nil || os.Truncate(huge, maxBytes+1) != nil {
		t.Fatal("cannot make the files")
	}
	for path, says := range map[string]string{
		pipe: "not a regular file", t.TempDir(): "not a regular file",
		huge: "larger than 64 MiB", pipe + "x": "no such file",
		saved(t, strings.Repeat("1769817600,1\n", maxLines+1)): "more than 1000000 lines",
	} {
		_, err := readFile(request{path: path})
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %s", err, says)
		}
	}
}

func FuzzSeries(f *testing.F) {
	columns := []string{"", Direct, LifeCycle, Forecast}
	for _, c := range slices.Concat(layouts, clockChanges) {
		f.Add([]byte(c.text), c.want.quantity == Cost, uint8(slices.Index(columns, c.want.column)))
	}
	for _, m := range mistakes {
		f.Add([]byte(m.text), m.want.quantity == Cost, uint8(1))
	}
	f.Fuzz(func(t *testing.T, content []byte, isPrice bool, choice uint8) {
		want := column(columns[int(choice)%len(columns)])
		if isPrice {
			want = prices
		}
		s, err := parse(content, want)
		if err != nil {
			return
		}
		var end int64
		for _, r := range s.rows {
			if r.start < end || r.end <= r.start || math.IsNaN(r.value) || math.Abs(r.value) > MaxPricePerKWh {
				t.Fatalf("got %s", spelled(s))
			}
			end = r.end
		}
	})
}
