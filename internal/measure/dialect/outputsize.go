package dialect

import "math"

const (
	// Events hold several tokens if one is this heavy, or on average in scripts that need no spaces.
	heaviestToken     = 5 * oneToken
	heaviestMean      = 5 * oneToken / 2
	heaviestCharacter = 160
	packedShare       = 8 // one such event in this many shows that the server packs tokens
	// What an Ollama event holds besides its tool call.
	ollamaEventFrame = 120
	// Past this, an unread reply is taken for log probabilities or other data.
	maxUnreadOutput = 16_000
)

// outputSize estimates the output of a reply that does not state it.
type outputSize struct {
	weight      int64
	byEvent     int64 // the weight of a stream whose events mostly hold one token
	packed      int64 // events that hold several
	beyondASCII int64 // the weight of events with such text
	firstChoice int64 // the weight when an unstreamed reply's second choice began
	choices     int64
	atLimit     int64 // choices that ended at the length limit
	hasText     bool  // some field for generated text was found, be it empty
	images      int64
	bytes       int64
}

// weigh takes generated text that does not by itself make a token event.
func (r *reading) weigh(v value) {
	if !v.IsString() {
		return
	}
	start := v.Start()
	r.size.hasText = true
	r.event.weight += weighFromStart(start, v.Size())
	if r.streamed {
		r.event.readShape(start)
	}
}

// readShape looks for what tokenizers never join: a word and the space after it, or digits and other signs.
func (e *event) readShape(text []byte) {
	isDigit := func(c byte) bool { return c >= '0' && c <= '9' }
	var before byte
	escapes := false
	for i, c := range text {
		escapes = escapes || c == '\\'
		e.beyondASCII = e.beyondASCII || c >= 0x80 || before == '\\' && c == 'u'
		splitsDigits := i > 0 && text[0] != ' ' && !escapes && isDigit(c) != isDigit(before)
		e.severalTokens = e.severalTokens || splitsDigits || before > ' ' && c == ' '
		before = c
	}
}

// weighWhole takes text that a stream's last event repeats.
func (r *reading) weighWhole(v value) {
	if !r.streamed {
		r.weigh(v)
	}
}

// noteArguments takes a tool call's arguments that are an object, which is sized by its event.
func (r *reading) noteArguments(v value) { r.event.hasArguments = r.event.hasArguments || v.IsObject() }

func (r *reading) noteChoice(v value) {
	if v.IsObject() && !r.streamed {
		r.size.choices++
		if r.size.choices == 2 {
			r.size.firstChoice = r.event.weight
		}
	}
}

func (s *outputSize) addEvent(e *event, streamed bool) {
	weight := e.weight
	if e.hasArguments {
		weight = max(weight, weighBytes(e.bytes-ollamaEventFrame))
	}
	if streamed && !e.answer && !e.reasoning {
		return
	}
	s.weight += weight
	if e.beyondASCII {
		s.beyondASCII += weight
	}
	switch {
	case e.severalTokens || weight >= heaviestToken:
		s.packed++
		s.byEvent += max(weight, oneToken)
	case e.beyondASCII && weight <= heaviestCharacter: // a small vocabulary spends several tokens on it
		s.byEvent += max(weight, oneToken)
	default:
		s.byEvent += oneToken
	}
}

// ofStream counts events, which is exact for most servers, unless they evidently hold several tokens each.
func (s *outputSize) ofStream(events int64) int64 {
	if s.packed*packedShare >= events || s.beyondASCII >= events*heaviestMean {
		return tokensOf(max(s.weight, s.byEvent))
	}
	return tokensOf(s.byEvent)
}

// ofAllChoices scales the count of the first choice up to all of them.
func (s *outputSize) ofAllChoices(first int64) int64 {
	switch {
	case s.atLimit == s.choices:
		return first * s.choices
	case s.firstChoice < heaviestToken: // too little to scale from
		return max(first, tokensOf(s.weight))
	}
	return int64(math.Round(float64(first) * float64(s.weight) / float64(s.firstChoice)))
}

func (w *Watch) estimateOutput() int64 {
	r := &w.reading
	size := &r.size
	switch {
	case r.streamed:
		return size.ofStream(r.TokenEvents)
	case r.statesOneOfSeveral() && size.choices > 1:
		return size.ofAllChoices(r.predicted.V)
	case w.media:
		return tokensPerAttachment
	case size.hasText || size.images > 0 || r.Input.OK:
		return tokensOf(size.weight+r.event.weight) + size.images*tokensPerAttachment
	}
	return min(tokensOf(weighBytes(size.bytes)), maxUnreadOutput)
}

// statesOneOfSeveral knows llama.cpp's usage for several generations by its being equal to one's timings,
// or by its coming more than once.
func (r *reading) statesOneOfSeveral() bool {
	return r.endedTwice || r.several && r.predicted.OK && (!r.Output.OK || r.Output == r.predicted)
}
