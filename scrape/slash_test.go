package scrape

import "testing"

func TestAPageIsFoundWithOrWithoutItsLastSlash(t *testing.T) {
	page := answer{body: "vllm:num_requests_running 1\nvllm:request_queue_time_seconds_sum 2\nvllm:request_queue_time_seconds_count 1"}
	redirect := func(to string) answer { return answer{status: 307, header: map[string]string{"Location": to}} }
	for name, test := range map[string]struct {
		given  string
		routes routes
	}{
		"a redirect":            {"", routes{"/metrics": redirect("/metrics/"), "/metrics/": page}},
		"one from behind a hop": {"", routes{"/metrics": redirect("http://127.0.0.2:9/metrics/"), "/metrics/": page}},
		"one from a given page": {"/own", routes{"/own": redirect("own/"), "/own/": page}},
		"one the other way":     {"/own/", routes{"/own/": redirect("/own"), "/own": page}},
		"a slash that is right": {"/own/", routes{"/own/": page}},
		"a slash too many":      {"/own/", routes{"/own": page}},
	} {
		t.Run(name, func(t *testing.T) {
			server, options := newMock(t, test.routes), Options{Kind: KindVLLM, Key: "secret"}
			if test.given != "" {
				options.MetricsURL = address("http://127.0.0.1:1" + test.given)
			}
			s := server.scraper(t, options)
			wantFigures(t, poll(t, s).Figures, "running=1")
			asked := func() int { return server.count("/metrics") + server.count("/own") }
			before := asked()
			if timings, err := s.ReadTimings(t.Context()); err != nil || timings.Queue.Seconds != 2 {
				t.Errorf("timings: %+v, %v", timings, err)
			}
			wantFigures(t, poll(t, s).Figures, "running=1")
			if asked() != before+2 || len(server.keys) != 1 {
				t.Errorf("asked %v of %d hosts", server.asked, len(server.keys))
			}
		})
	}
}

func TestARedirectInCirclesEnds(t *testing.T) {
	to := func(path string) answer { return answer{status: 307, header: map[string]string{"Location": path}} }
	server := newMock(t, routes{"/metrics": to("/metrics/"), "/metrics/": to("/metrics")})
	wantProblem(t, poll(t, server.scraper(t, Options{})), "HTTP 307", "final address")
	if server.count("/metrics") != 2 {
		t.Errorf("asked %v", server.asked)
	}
}
