package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"waitscope/internal/human"
	"waitscope/internal/tools/bench"
)

// benchProgress keeps one line up to date on a terminal, and elsewhere says only the warnings.
type benchProgress struct {
	out   io.Writer
	live  bool
	width int // of the line now showing
	stage string
	shown time.Time
}

func (p *benchProgress) show(progress bench.Progress) {
	const barWidth = 20
	if !p.live || p.width > 0 && progress.Stage == p.stage && time.Since(p.shown) < 50*time.Millisecond {
		return
	}
	bar := strings.Repeat("#", barWidth*progress.Done/progress.Total)
	line := fmt.Sprintf("[%-*s] %d/%d  %s", barWidth, bar, progress.Done, progress.Total, progress.Stage)
	if progress.Failed > 0 {
		line += fmt.Sprintf(", %d failed", progress.Failed)
	}
	fmt.Fprintf(p.out, "\r%-*s", p.width, line)
	p.width, p.stage, p.shown = len(line), progress.Stage, time.Now()
}

func (p *benchProgress) warn(text string) {
	p.clear()
	fmt.Fprintln(p.out, human.Plain(text))
}

func (p *benchProgress) clear() {
	if p.width > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.width+len("^C"), "")
	}
	p.width = 0
}
