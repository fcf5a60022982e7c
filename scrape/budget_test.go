package scrape

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

const largePageBytes = 10 << 20

// largePages give the i'th piece of a page, by its shape.
var largePages = map[string]func(i int) string{
	"one family":    func(i int) string { return fmt.Sprintf("x{i=\"%d\"} 1\n", i) },
	"many families": func(i int) string { return fmt.Sprintf("# TYPE vllm:x%d gauge\nvllm:x%d 1\n", i, i) },
	"many labels": func(i int) string {
		return fmt.Sprintf(`x%d{a="",b="",c="",d="",e="",f="",g="",h="",i="",j="",k="",l="",m="",n="",o="",p="",q="%d"} 1`+"\n", i/100, i)
	},
	"buckets of no series": func(i int) string {
		return fmt.Sprintf("# TYPE x%d histogram\nx%d_bucket{i=\"%d\",le=\"1\"} 1\n", i/1000, i/1000, i)
	},
	"histograms":  histogramSeries,
	"a long help": func(i int) string { return map[bool]string{true: "# HELP x "}[i == 0] + "a b c d e f g h " },
}

func histogramSeries(i int) string {
	var text strings.Builder
	name, labels := fmt.Sprint("x", i/100), fmt.Sprintf(`engine="0",model_name="organisation/a-model-with-a-long-name-%d"`, i)
	if i%100 == 0 {
		fmt.Fprintf(&text, "# TYPE %s histogram\n", name)
	}
	for bound := range 25 {
		fmt.Fprintf(&text, "%s_bucket{%s,le=\"%d\"} 1\n", name, labels, bound)
	}
	fmt.Fprintf(&text, "%s_count{%s} 1\n%s_sum{%s} 1\n", name, labels, name, labels)
	return text.String()
}

// writeLargePage puts the figures last, where a page that is merely cut short would lose them.
func writeLargePage(w io.Writer, piece func(int) string) {
	out := bufio.NewWriter(w)
	for i, size := 0, 0; size < largePageBytes; i++ {
		n, _ := out.WriteString(piece(i))
		size += n
	}
	_, _ = out.WriteString("\nvllm:num_requests_running 3\nvllm:request_queue_time_seconds_sum 2\nvllm:request_queue_time_seconds_count 1\n")
	_ = out.Flush()
}

// Each shape has a process of its own, whose largest heap is then the scrape's.
func TestALargePageTakesASmallMultipleOfItsSize(t *testing.T) {
	const variable = "WAITSCOPE_TEST_PAGE"
	if page := os.Getenv(variable); page != "" {
		scrapeLargePage(t, page)
		return
	}
	for shape, piece := range largePages {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/metrics") {
				writeLargePage(w, piece)
			}
		}))
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+server.URL, "GOGC=100", "GORACE=atexit_sleep_ms=0")
		output, err := child.CombinedOutput()
		server.Close()
		t.Logf("%s: %s", shape, output)
		if err != nil {
			t.Errorf("%s: %v", shape, err)
		}
	}
}

func scrapeLargePage(t *testing.T, server string) {
	s, err := New(Options{Upstream: address(server), Kind: KindVLLM})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	wantFigures(t, poll(t, s).Figures, "running=3")
	if timings, err := s.ReadTimings(t.Context()); err != nil || timings.Queue.Seconds != 2 {
		t.Errorf("timings: %+v, %v", timings, err)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	t.Logf("the heap reached %d MiB", memory.HeapSys>>20)
	if memory.HeapSys > 10*largePageBytes {
		t.Error("that is over ten times the page")
	}
}

func repeated(count int, piece func(int) string) string {
	var page strings.Builder
	for i := range count {
		page.WriteString(piece(i))
	}
	return page.String()
}

func TestThinningKeepsWholeFamiliesAndSaysSo(t *testing.T) {
	page := []byte(repeated(1000, histogramSeries) + repeated(50_000, func(i int) string { return fmt.Sprintf("big{i=\"%d\"} 1\n", i) }))
	for denied, wantCut := range map[string]bool{"nothing": true, "big": false} {
		r := reader{options: new(Options{}.withDefaults())}
		r.deny, _ = compilePatterns([]string{denied})
		got := r.parse(append([]byte(nil), page...), reading{kind: &generic})
		if got.err != nil || len(got.families) != 10 || got.cut != wantCut {
			t.Fatalf("with %s denied: %d families, cut %t, %v", denied, len(got.families), got.cut, got.err)
		}
		for _, family := range got.families {
			if len(family.Series) != 100 || len(family.Series[99].Bounds) != 25 {
				t.Errorf("%s has %d series", family.Name, len(family.Series))
			}
		}
	}
}

func TestAFigureIsNeverAddedUpFromAPartOfItsFamilies(t *testing.T) {
	page := "tgi_request_success 1\n" + repeated(40_000, func(i int) string { return fmt.Sprintf("tgi_request_failure{i=\"%d\"} 1\n", i) })
	got := poll(t, newMock(t, routes{"/metrics": {body: page}}).scraper(t, Options{}))
	wantProblem(t, got, "too many series", "--scrape-max-series")
	wantFigures(t, got.Figures, "")
	wantFigures(t, pollPage(t, page, Options{MaxSeries: 20_000}).Figures, "requests=40001")
}
