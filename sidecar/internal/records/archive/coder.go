package archive

import (
	"encoding/binary"
	"math"
	"time"
)

// coder writes values as varints, or reads them back. One list of calls serves for both, so the two cannot disagree.
// It reads only into values that are zero.
type coder struct {
	data    []byte // what has been written, or what is left to read
	reading bool
	failed  bool // the data ran out, and so everything since has read as zero
	curves  bool // write whole curves
}

func (c *coder) fail() {
	c.failed = true
	c.data = nil
}

func codeInteger[T int | int64 | uint32](c *coder, value *T) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*value))
		return
	}
	number, length := binary.Varint(c.data)
	if length <= 0 {
		c.fail()
		return
	}
	*value = T(number)
	c.data = c.data[length:]
}

// count codes how many things follow, each of which takes at least a byte.
func (c *coder) count(count int) int {
	codeInteger(c, &count)
	if c.reading && (c.failed || count < 0 || count > len(c.data)) {
		c.fail()
		return 0
	}
	return count
}

func (c *coder) flag(value *bool) {
	var number int
	if *value {
		number = 1
	}
	codeInteger(c, &number)
	*value = number == 1
}

// bytes makes no copy of what it reads.
func (c *coder) bytes(value *[]byte) {
	length := c.count(len(*value))
	if c.reading {
		*value, c.data = c.data[:length], c.data[length:]
	} else {
		c.data = append(c.data, *value...)
	}
}

func codeText[T ~string](c *coder, value *T) {
	content := []byte(*value)
	c.bytes(&content)
	if c.reading {
		*value = T(content)
	}
}

// number is exact. Most numbers are a whole count of thousandths, which is shorter than their bits.
func (c *coder) number(value *float64) {
	const asBits = -1
	thousandths := int64(math.Round(*value * 1000))
	if thousandths < 0 || float64(thousandths)/1000 != *value {
		thousandths = asBits
	}
	codeInteger(c, &thousandths)
	if thousandths != asBits {
		*value = float64(thousandths) / 1000
		return
	}
	bits := int64(math.Float64bits(*value))
	codeInteger(c, &bits)
	*value = math.Float64frombits(uint64(bits))
}

// figure is a number that may be unknown.
func (c *coder) figure(value **float64) { codeOptional(c, value, (*coder).number) }

func (c *coder) time(value *time.Time) {
	seconds, nanoseconds := value.Unix(), int64(value.Nanosecond())
	codeInteger(c, &seconds)
	codeInteger(c, &nanoseconds)
	if c.reading {
		*value = time.Unix(seconds, nanoseconds).UTC()
	}
}

func codeOptional[T any](c *coder, value **T, code func(*coder, *T)) {
	present := *value != nil
	c.flag(&present)
	if !present {
		return
	}
	if c.reading {
		*value = new(T)
	}
	code(c, *value)
}

func codeList[T any](c *coder, list *[]T, code func(*coder, *T)) {
	length := c.count(len(*list))
	if c.reading && length > 0 {
		*list = make([]T, length)
	}
	for i := range length {
		code(c, &(*list)[i])
	}
}
