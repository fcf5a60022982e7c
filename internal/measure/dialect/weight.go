package dialect

// Text is weighed in hundredths of a token, by the kind of each character. Tokenizers differ most
// outside English, so those weights lie between a small vocabulary's and a large one's.
const (
	oneToken        = 100
	punctuation     = 60
	surrogateWeight = 100
	// Weighing delays the upload, so past the first wholeBytes the start of each block stands for all of it.
	wholeBytes  = 16 << 10
	blockBytes  = 8 << 10
	sampleBytes = 256
)

// weights is indexed by a character's first byte in UTF-8.
var weights = func() (table [256]uint8) {
	for _, class := range []struct {
		first, last int
		weight      uint8
	}{
		{0, 0x7f, punctuation}, {' ', ' ', 8}, {'a', 'z', 27}, {'A', 'Z', 50}, {'0', '9', 70},
		{0xc2, 0xcd, 140}, // Latin with accents
		{0xce, 0xcf, 70},  // Greek
		{0xd0, 0xd3, 50},  // Cyrillic
		{0xd4, 0xdf, 61},  // Hebrew and Arabic
		{0xe0, 0xe0, 93},  // Indic scripts and Thai
		{0xe1, 0xe1, 160}, // Vietnamese and Georgian
		{0xe2, 0xe3, 90},  // symbols and kana
		{0xe4, 0xe9, 120}, // Chinese
		{0xea, 0xef, 136}, // Korean
		{0xf0, 0xf4, 200}, // emoji
	} {
		for c := class.first; c <= class.last; c++ {
			table[c] = class.weight
		}
	}
	return table
}()

// scale weighs the inside of JSON strings, piece by piece.
type scale struct {
	size              int64
	head, tail        int64 // the weights of the first wholeBytes, and of the samples after them
	sampled           int64
	escaped           bool
	digitsLeft, digit uint16 // of a \u escape: how many are to come, and its value so far
}

func (s *scale) add(p []byte) {
	for len(p) > 0 {
		offset := int(s.size % blockBytes)
		block := p[:min(len(p), blockBytes-offset)]
		switch {
		case s.size < wholeBytes:
			s.head += s.weigh(block)
		case offset < sampleBytes:
			block = block[:min(len(block), sampleBytes-offset)]
			s.tail, s.sampled = s.tail+s.weigh(block), s.sampled+int64(len(block))
		default:
			s.escaped, s.digitsLeft = false, 0
		}
		s.size, p = s.size+int64(len(block)), p[len(block):]
	}
}

func (s *scale) weigh(p []byte) (weight int64) {
	for _, c := range p {
		if c == '\\' || s.escaped || s.digitsLeft > 0 {
			weight += s.weighEscape(c)
		} else {
			weight += int64(weights[c])
		}
	}
	return weight
}

// weighEscape gives an escape the weight of the character that it stands for.
func (s *scale) weighEscape(c byte) int64 {
	switch {
	case s.digitsLeft > 0:
		s.digit = s.digit<<4 | uint16(c&0xf+c>>6*9) // a hex digit, in either case
		s.digitsLeft--
		if s.digitsLeft == 0 {
			return weighCodeUnit(s.digit)
		}
	case !s.escaped:
		s.escaped = true
	case c == 'u':
		s.escaped, s.digitsLeft = false, 4
	default:
		s.escaped = false
		return punctuation
	}
	return 0
}

func weighCodeUnit(unit uint16) int64 {
	switch {
	case unit < 0x80:
		return int64(weights[unit])
	case unit < 0x800:
		return int64(weights[0xc0|unit>>6])
	case unit >= 0xd800 && unit < 0xe000:
		return surrogateWeight
	}
	return int64(weights[0xe0|unit>>12])
}

func (s *scale) weight() int64 {
	if s.sampled == 0 {
		return s.head
	}
	return s.head + int64(float64(s.tail)*float64(s.size-wholeBytes)/float64(s.sampled))
}

// weighFromStart weighs a text of this size, of which only the start was kept.
func weighFromStart(start []byte, size int) int64 {
	weight := new(scale).weigh(start)
	if size > len(start) && len(start) > 0 {
		return weight * int64(size) / int64(len(start))
	}
	return weight
}

// weighBytes is for text that was not seen.
func weighBytes(size int64) int64 { return size * oneToken / 4 }

func tokensOf(weight int64) int64 { return (weight + oneToken - 1) / oneToken }
