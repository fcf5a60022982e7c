package dialect

import "waitscope/internal/measure/dialect/jsonscan"

// part says what a value in a request is to the model. It follows from the names above the value
// and not from a whole path, so an attachment is found however deep it lies.
type part uint8

const (
	partRoot       part = iota
	partSetting         // counts only in a request that has no known prompt field
	partIgnored         // never reaches the model as text
	partText            // text, unless it is a data: URL
	partProse           // text, whatever it looks like
	partQuery           // text that is read once for each document
	partSchema          // tools and their arguments, where names and punctuation are text too
	partMedia           // a string is an attachment
	partSource          // an object that holds an attachment or a document
	partSourceType      // says which of the two
	partSourceData
)

const (
	maxLevels     = 32
	maxStartBytes = 24 // of a string: enough for every name below
)

type level struct {
	part  part
	array bool
}

// promptSize estimates the tokens of a JSON request as it passes, in constant memory.
type promptSize struct {
	levels [maxLevels]level
	depth  int
	next   part // of the coming value

	inString, isName, wantName, escaped, inNumber bool
	start                                         [maxStartBytes]byte
	startSize                                     int
	textBefore                                    scale // to go back to, if the string is a data: URL

	text, query, settings, data scale
	dataIsText, hasPrompt       bool
	extra                       int64 // weight that no scale has
	messages, attachments       int64
}

func (s *promptSize) feed(p []byte) {
	for len(p) > 0 {
		if s.inString {
			p = s.readString(p)
		} else {
			s.readStructure(p[0])
			p = p[1:]
		}
	}
}

func (s *promptSize) inner() level { return s.levels[min(s.depth, maxLevels-1)] }

func (s *promptSize) readStructure(c byte) {
	switch c {
	case '"':
		s.inString, s.isName, s.startSize = true, s.wantName, 0
		if s.next == partText {
			s.textBefore = s.text
		}
	case '{', '[':
		s.depth++
		s.levels[min(s.depth, maxLevels-1)] = level{s.next, c == '['}
		s.wantName = c == '{'
	case '}', ']':
		if closed := s.inner().part; closed == partSource || closed == partMedia {
			s.endSource()
		}
		s.depth = max(0, s.depth-1)
	case ':':
		s.wantName = false
	case ',':
		s.wantName, s.next, s.inNumber = !s.inner().array, s.inner().part, false
	case '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
		if !s.inNumber && (s.next == partText || s.next == partProse || s.next == partSchema) {
			s.extra += oneToken // a prompt may be given as token ids
		}
		s.inNumber = true
	}
}

func (s *promptSize) readString(p []byte) (rest []byte) {
	end := jsonscan.StringEnd(p, &s.escaped)
	if end >= 0 {
		p, rest = p[:end], p[end+1:]
	}
	s.startSize += copy(s.start[s.startSize:], p)
	if onto := s.scaleOfString(); onto != nil {
		onto.add(p)
	}
	if end >= 0 {
		s.inString = false
		s.endString(s.start[:s.startSize])
	}
	return rest
}

func (s *promptSize) scaleOfString() *scale {
	if s.isName && s.next != partSchema {
		return nil
	}
	switch s.next {
	case partText, partProse, partSchema, partSource:
		return &s.text
	case partQuery:
		return &s.query
	case partSourceData:
		return &s.data
	case partRoot, partSetting:
		return &s.settings
	default:
		return nil
	}
}

func (s *promptSize) endString(start []byte) {
	switch {
	case s.next == partSchema:
		s.extra += oneToken // its quotes and what follows them
	case s.isName:
		s.next = s.partNamed(start)
	case s.next == partMedia && len(start) > 0:
		s.attachments++
	case s.next == partSourceType:
		s.dataIsText = string(start) == "text"
	case s.next == partText && isDataURL(start):
		s.text = s.textBefore
		s.attachments++
	}
}

func isDataURL(start []byte) bool {
	switch string(start[:min(len(start), len("data:image"))]) {
	case "data:image", "data:audio", "data:video", "data:appli":
		return true
	}
	return false
}

// endSource waits for the object's end, since its type may come after its data.
func (s *promptSize) endSource() {
	if s.dataIsText {
		s.extra += s.data.weight()
	} else if s.data.size > 0 {
		s.attachments++
	}
	s.data, s.dataIsText = scale{}, false
}

func (s *promptSize) partNamed(name []byte) part {
	for i, c := range name { // Ollama takes any case
		if c >= 'A' && c <= 'Z' {
			name[i] = c + 'a' - 'A'
		}
	}
	switch within := s.inner().part; within {
	case partRoot:
		found := partAtRoot(name)
		s.hasPrompt = s.hasPrompt || found != partSetting && found != partIgnored
		return found
	case partSetting, partIgnored:
		return within
	case partSource, partMedia:
		switch string(name) {
		case "url":
			return partMedia
		case "data":
			return partSourceData
		case "type":
			return partSourceType
		}
	default:
	}
	if string(name) == "role" {
		s.messages++
	}
	return partInPrompt(name)
}

func partAtRoot(name []byte) part {
	switch string(name) {
	case "prompt", "text", "content", "system", "instructions", "suffix", "input_prefix", "input_suffix", "template":
		return partProse
	case "messages", "input", "inputs", "input_extra", "documents", "texts", "items", "text_1", "text_2", "queries",
		"questions", "state", "input_ids", "token_ids", "context":
		return partText
	case "query":
		return partQuery
	case "tools", "functions":
		return partSchema
	case "model":
		return partIgnored
	}
	if partInPrompt(name) == partMedia {
		return partMedia
	}
	return partSetting
}

func partInPrompt(name []byte) part {
	switch string(name) {
	case "content", "text", "prompt_string":
		return partProse
	case "role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "cache_control", "media_type", "format",
		"detail", "signature", "encrypted_content", "annotations", "logprobs":
		return partIgnored
	case "images", "image_url", "audio_url", "video_url", "file_url", "file_id", "file_data", "image_data", "audio_data",
		"video_data", "multimodal_data", "image_embeds", "prompt_embeds", "ref_audio":
		return partMedia
	case "source", "input_audio", "input_video", "audio":
		return partSource
	case "input", "arguments":
		return partSchema
	}
	return partText
}

// weight returns that of the text, with a query read for each of this many documents.
func (s *promptSize) weight(documents int) int64 {
	if !s.hasPrompt {
		return s.settings.weight()
	}
	return s.text.weight() + s.extra + s.query.weight()*int64(max(1, documents))
}
