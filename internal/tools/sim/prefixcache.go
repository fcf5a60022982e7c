package sim

// prefixCache holds the latest prompts, oldest first, in whatever room running requests leave.
type prefixCache struct {
	prompts [][]string
	tokens  int
}

func (c *prefixCache) add(prompt []string, room int) {
	if len(prompt) == 0 {
		return
	}
	c.prompts, c.tokens = append(c.prompts, prompt), c.tokens+len(prompt)
	c.shrink(room)
}

func (c *prefixCache) shrink(room int) {
	for c.tokens > room {
		c.prompts, c.tokens = c.prompts[1:], c.tokens-len(c.prompts[0])
	}
}

// match returns how many of the prompt's tokens are cached, in whole blocks.
func (c *prefixCache) match(prompt []string, room int) int {
	const block = 16
	c.shrink(room)
	longest := 0
	for _, cached := range c.prompts {
		longest = max(longest, sharedPrefix(cached, prompt))
	}
	return longest / block * block
}

// sharedPrefix never covers the whole prompt: a server always works on the last token.
func sharedPrefix(cached, prompt []string) int {
	shared := 0
	for shared < min(len(cached), len(prompt)-1) && cached[shared] == prompt[shared] {
		shared++
	}
	return shared
}
